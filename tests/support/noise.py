"""A seeded stand-in for the privacy noise, so that tests repeat."""

import numpy as np


class SeededNoise:
    def __init__(self, seed=0, factor=1.0):
        self.rng, self.factor = np.random.default_rng(seed), factor

    def add(self, exact, calibration):
        noise = self.rng.normal(0, self.factor * calibration.scale, exact.shape)
        return exact + np.rint(noise).astype(np.int64)

    def best(self, scores, calibration):
        return int(
            np.argmax(scores + self.rng.gumbel(0, self.factor * calibration.scale, scores.shape))
        )

    def above(self, counts, calibration, bar):
        keys = sorted(counts)
        noisy = SeededNoise.add(
            self, np.array([counts[key] for key in keys], np.int64), calibration
        )
        return {key: int(count) for key, count in zip(keys, noisy, strict=True) if count >= bar}
