"""How much a release Z tells about a secret X: information measures and their estimators.

A joint distribution is a matrix with a row for each value of X and a column for each value of Z.
Every function that gives an amount of information takes its `unit`, "bits" or "nats".
"""

from tabveil.leakage.breach import Breach, breaches
from tabveil.leakage.gaussian import gaussian_information, gaussian_information_from_samples
from tabveil.leakage.guesses import alpha_loss, leakage_from_guesses
from tabveil.leakage.measures import (
    alpha_leakage,
    joint_from_samples,
    maximal_alpha_leakage,
    maximal_leakage,
    mutual_information,
)

__all__ = [
    "Breach",
    "alpha_leakage",
    "alpha_loss",
    "breaches",
    "gaussian_information",
    "gaussian_information_from_samples",
    "joint_from_samples",
    "leakage_from_guesses",
    "maximal_alpha_leakage",
    "maximal_leakage",
    "mutual_information",
]
