"""Exact, unseeded integer noise from OpenDP, and the scales that a cost pays for."""

import functools
import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Protocol

import numpy as np
from opendp import combinators, domains, measurements, measures, metrics, mod

from tabveil.runtime.arrays import Array
from tabveil.runtime.executor import cores, each_on_a_thread

_DRAWS_FOR_A_THREAD, _MOST_SPARE_DRAWS = 60, 800
_LARGEST = 2**61
"""Above any exact answer. Noisy ones stop here, so that an overflow cannot show the exact one."""


@dataclass(frozen=True)
class Calibration:
    """How far one person can move an exact answer, and the rho paid to hide that."""

    sensitivity: int
    rho: float

    @property
    def scale(self) -> float:
        """Rounded up. It serves both mechanisms.

        Gaussian noise costs Δ² / 2s². Gumbel noise on scores is the exponential mechanism at
        ε = 2Δ / s, which costs ε² / 8: the same.
        """
        return self.sensitivity / math.sqrt(2 * self.rho) * (1 + 1e-12)


@dataclass(frozen=True)
class Threshold:
    """Keys with at least `floor` rows get noise, and those that reach `bar` are released."""

    floor: int
    bar: int

    @classmethod
    def of(cls, calibration: Calibration, delta: float, least_floor: int = 0) -> "Threshold":
        """The bar at which the keys that a person lifts to the floor pass with chance <= delta.

        A person with K rows lifts at most K keys, each to at most floor - 1 + K. For the discrete
        Gaussian, P(Z >= m) <= P(N(0, s²) >= m - 1): Canonne, Kamath and Steinke, "The Discrete
        Gaussian for Differential Privacy". OpenDP's thresholded mechanisms are not used, as 0.16
        leaves a count that lands on the threshold out of its delta.

        The floor is above K, so a value that only one person has never passes. It grows with
        the scale so that a column of rare values needs few draws.
        """
        rows = calibration.sensitivity
        floor = max(rows + 1, int(calibration.scale / 10), least_floor)
        deviations = -NormalDist().inv_cdf(min(delta / rows, 0.25)) * (1 + 1e-9)
        return cls(floor, floor + rows + math.ceil(calibration.scale * deviations))


class Noise(Protocol):
    """The three mechanisms. Only tests supply another source than `ExactNoise`."""

    def add(self, exact: Array, calibration: Calibration) -> Array:
        """A flat vector of integers, plus discrete Gaussian noise."""

    def best(self, scores: Array, calibration: Calibration) -> int:
        """The index of a high integer score, by the exponential mechanism."""

    def above(self, counts: dict[str, int], calibration: Calibration, bar: int) -> dict[str, int]:
        """The keys whose noisy count is at least `bar`, in sorted order, with that count."""


class ExactNoise:
    """OpenDP's samplers. Each cost is first checked against OpenDP's own privacy map."""

    def __init__(self) -> None:
        self._spare: dict[Calibration, tuple[Array, int]] = {}
        """For the last calibration: draws that no answer has had, and how many were used."""

    def add(self, exact: Array, calibration: Calibration) -> Array:
        """Many small answers in a row often have one scale. Their noise is then drawn together,
        which keeps the cores busy. It depends on no row, and each draw is used once."""
        spare, used = self._spare.pop(calibration, (np.zeros(0, np.int64), 0))
        if spare.size < exact.size:
            count = exact.size - spare.size + min(used // 2, _MOST_SPARE_DRAWS)
            spare = np.concatenate([spare, _drawn(count, calibration)])
        self._spare = {calibration: (spare[exact.size :], used + exact.size)}
        noise = spare[: exact.size].clip(-2 * _LARGEST, 2 * _LARGEST)
        return (exact.astype(np.int64) + noise).clip(-_LARGEST, _LARGEST)

    def best(self, scores: Array, calibration: Calibration) -> int:
        return int(_checked_choice(calibration)(np.array(scores, dtype=np.int64)))

    def above(self, counts: dict[str, int], calibration: Calibration, bar: int) -> dict[str, int]:
        keys = sorted(counts)  # The order of the rows must not show in the answer.
        if not keys:
            return {}
        noisy = self.add(np.array([counts[key] for key in keys]), calibration)
        return {key: int(count) for key, count in zip(keys, noisy, strict=True) if count >= bar}


def _drawn(count: int, calibration: Calibration) -> Array:
    """The mechanism's answer to zeros. The entries are independent, so the cores share them."""
    mechanism, threads = _checked_gaussian(calibration), 1 + count // _DRAWS_FOR_A_THREAD
    parts = np.array_split(np.zeros(count, np.int64), min(threads, cores()))
    return np.concatenate(
        each_on_a_thread(lambda i: mechanism(parts[i]), len(parts)), dtype=np.int64
    )


def epsilon_of(rho: float, delta: float) -> float:
    """The epsilon that rho-zCDP implies at `delta`."""
    mechanism = _gaussian(1 / math.sqrt(2 * rho) * (1 - 1e-12))
    return float(combinators.make_zCDP_to_approxDP(mechanism).map(1.0).epsilon(delta))


@functools.cache
def _integers() -> Any:
    mod.enable_features("contrib")
    return domains.vector_domain(domains.atom_domain(T="i64"))


def _gaussian(scale: float) -> Any:
    return measurements.make_gaussian(_integers(), metrics.l2_distance(T="f64"), scale)


@functools.lru_cache(64)
def _checked_gaussian(calibration: Calibration) -> Any:
    mechanism = _gaussian(calibration.scale)
    _check(mechanism.map(float(calibration.sensitivity)), calibration)
    return mechanism


@functools.lru_cache(4)
def _checked_choice(calibration: Calibration) -> Any:
    mechanism = measurements.make_noisy_max(
        _integers(),
        metrics.linf_distance(T="i64"),
        measures.zero_concentrated_divergence(),
        calibration.scale,
    )
    _check(mechanism.map(calibration.sensitivity), calibration)
    return mechanism


def _check(cost: float, calibration: Calibration) -> None:
    if cost > calibration.rho:
        raise RuntimeError(
            f"OpenDP prices this noise at rho {cost}, but {calibration.rho} was charged."
        )
