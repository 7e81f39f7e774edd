"""Run in an environment of its own: pip install fairlearn concept-erasure

python hiding_peers.py FOLDER   reads features.npy and secrets.npy, and writes each tool's .npy.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from concept_erasure import LeaceEraser
from fairlearn.preprocessing import CorrelationRemover

folder = Path(sys.argv[1])
features, secrets = np.load(folder / "features.npy"), np.load(folder / "secrets.npy")
remover = CorrelationRemover(sensitive_feature_ids=list(range(secrets.shape[1])))
np.save(folder / "CorrelationRemover.npy", remover.fit_transform(np.hstack([secrets, features])))
x, z = torch.from_numpy(features), torch.from_numpy(secrets)
np.save(folder / "LEACE.npy", LeaceEraser.fit(x, z)(x).numpy())
