"""A lower bound on epsilon, from many runs of the measuring steps on two neighbouring tables.

The attacker knows both tables and sees every noisy answer, published or not. Its score is the
log-likelihood ratio of those answers. The exact answers that this needs from the other table come
from a second run, with the first one's noisy answers forced.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import log_softmax
from scipy.stats import beta, norm

from harness import DELTA, heading, row
from tabveil.columns.schema import load_schema
from tabveil.privacy.noise import ExactNoise
from tabveil.synth.request import Request
from tabveil.synth.run.synthesis import measure

SCHEMA = {"columns": {"ward": {"values": ["north", "south"]}, "sex": {"values": ["f", "m"]}}}
FALSE_ALARMS = 0.02
"""Where the attacker draws its line, in runs of its own that the bound does not count."""


class Witness:
    """The real noise at `factor` times its scale, and the likelihood of what it answered."""

    def __init__(self, factor, forced=None):
        self.factor, self.forced, self.answers, self.likelihood = factor, forced, [], 0.0

    def _answer(self, mechanism, exact, calibration, *bar):
        calibration = replace(calibration, rho=calibration.rho / self.factor**2)
        if self.forced is None:
            self.answers.append(getattr(ExactNoise(), mechanism)(exact, calibration, *bar))
        else:
            self.answers.append(self.forced[len(self.answers)])
        return self.answers[-1], calibration.scale

    def add(self, exact, calibration):
        noisy, scale = self._answer("add", exact, calibration)
        self.likelihood -= (((noisy - exact) / scale) ** 2).sum() / 2
        return noisy.copy()

    def best(self, scores, calibration):
        index, scale = self._answer("best", scores, calibration)
        self.likelihood += log_softmax(scores / scale)[index]
        return index

    def above(self, counts, calibration, bar):
        found, scale = self._answer("above", counts, calibration, bar)
        for key, noisy in found.items():
            self.likelihood -= ((noisy - counts.get(key, 0)) / scale) ** 2 / 2
        hidden = [count for key, count in counts.items() if key not in found]
        self.likelihood += norm.logcdf(bar - 0.5, hidden, scale).sum()
        return dict(found)


def evidence_of_the_row(tables, truth, request, factor):
    """How much likelier one run on `tables[truth]` is on the second table than on the first."""
    real = Witness(factor)
    measure(tables[truth], request, real)
    other = Witness(factor, real.answers)
    measure(tables[1 - truth], request, other)
    return (real.likelihood - other.likelihood) * (2 * truth - 1)


def lower_bound(absent, present, delta):
    """At 95%: Clopper and Pearson's bounds on both rates, each wrong one time in forty."""
    practice = len(absent) - len(present)
    line = np.quantile(absent[:practice], 1 - FALSE_ALARMS)
    alarms, hits, runs = (absent[practice:] > line).sum(), (present > line).sum(), len(present)
    most_alarms = beta.ppf(0.975, alarms + 1, runs - alarms)
    least_hits = beta.ppf(0.025, hits, runs - hits + 1) if hits else 0
    return float(np.log(max((least_hits - delta) / most_alarms, 1)))


def audit(request, factor, runs, rows):
    table = pl.DataFrame({"ward": ["north"] * (rows + 1), "sex": ["f"] * (rows + 1)})
    tables = table.head(rows), table
    absent, present = (
        np.array([evidence_of_the_row(tables, truth, request, factor) for _ in range(count)])
        for truth, count in enumerate((runs + runs // 4, runs))
    )
    return lower_bound(absent, present, request.delta)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1500, help="on each table")
    parser.add_argument("--epsilon", type=float, default=1.0)
    parser.add_argument("--rows", type=int, default=300, help="enough for a value to be learnt")
    parser.add_argument("--methods", nargs="+", default=["auto"])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    heading("method", "schema", "claimed ε", "lower bound", "with a quarter of the noise")
    sound = True
    for method in args.methods:
        for schema in (SCHEMA, None):
            request = Request(
                epsilon=args.epsilon, delta=DELTA, schema=load_schema(schema), method=method, seed=0
            )
            honest, planted = (audit(request, f, args.runs, args.rows) for f in (1, 0.25))
            row(method, "yes" if schema else "no", args.epsilon, honest, planted)
            sound &= honest < args.epsilon < planted
    raise SystemExit(0 if sound else "A bound is on the wrong side of the claim.")


if __name__ == "__main__":
    main()
