"""What a first run compiles beside itself is what it goes on to use."""

import subprocess
import time

from support.runs import clinic, synth
from tabveil.runtime.compiled import compiling_beside, is_cached
from tabveil.synth.generate.mixture import itemsets, kernels, rounding, warm


def test_the_toy_table_has_the_types_of_a_real_one():
    warmed = kernels.descend, kernels.softmax, kernels.add_rows, itemsets._sweep, rounding._deal
    synth(clinic(2000), 3.0).sample(50)
    used = [list(kernel.signatures) for kernel in warmed]
    warm.warm()
    assert [kernel.signatures for kernel in warmed] == used
    assert all(map(is_cached, warmed)) and not warm.is_due()


def test_the_other_process_is_not_waited_for(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text("import time; open('began', 'x'); time.sleep(600)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    started = []
    real = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(real(*a, **k)) or started[0]
    )
    with compiling_beside("slow"):
        while not (tmp_path / "began").exists():
            assert started[0].poll() is None
            time.sleep(0.02)
    assert started[0].returncode not in (None, 0)
