"""The exact method on a table's rows, and its channel for numbers: a linear map plus noise."""

from collections.abc import Sequence

import numpy as np

from tabveil.hiding import discrete
from tabveil.hiding.discrete import MOST_ENTRIES
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.problem import Channel, HideProblem, Roles, UnsuitedMethod, length
from tabveil.leakage import gaussian_information, gaussian_information_from_samples
from tabveil.leakage.terms import Measure
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import report

MOST_NUMBERS = 40  # Columns in the Gaussian program. A judgement, for time.


def is_gaussian(roles: Roles, measure: Measure) -> bool:
    """Whether the Gaussian program applies. Above alpha = 1 a Gaussian channel is not the best."""
    plain = all(f.ordered == f.size and f.costs is None for f in roles.modelled)
    return plain and measure == Measure() and len(roles.modelled) <= MOST_NUMBERS


def solve(
    problem: HideProblem, budgets: Sequence[float], rng: np.random.Generator
) -> list[Channel]:
    if discrete.is_small(problem.roles):
        from tabveil.hiding.exact.program import optimal_tables

        small = discrete.estimated(problem)
        tables = optimal_tables(small, problem.measure, budgets)
        channels = [discrete.as_channel(small, table) for table in tables]
    elif is_gaussian(problem.roles, problem.measure):
        if problem.even:
            raise UnsuitedMethod(
                "For numbers the exact method is a linear map, which changes a secret's extremes "
                "more than its middle. With --even, use --method transport or --method adversarial."
            )
        channels = _linear(problem, budgets)
    else:
        raise UnsuitedMethod(
            f"The exact method takes discrete columns whose channel has at most {MOST_ENTRIES:,} "
            f"entries, or up to {MOST_NUMBERS} numbers with no missing cell under --leakage mi. "
            "This table is neither. Use --method transport or --method adversarial."
        )
    report("Solving exactly", 1)
    return channels


def _beyond_kept(roles: Roles, rows: Rows) -> tuple[Array, Array]:
    """The regression of (X, Y) on the kept columns, and the covariance of what that leaves."""
    kept = _numbers(roles.kept, rows)
    both = _numbers((*roles.secrets, *roles.free), rows)[:, 1:]
    slopes = np.linalg.lstsq(kept, both)[0]
    left = both - kept @ slopes
    left[np.abs(left) < 1e-10] = 0
    return slopes.T, left.T @ left / len(left)


def gaussian_optima(problem: HideProblem, budgets: Sequence[float]) -> list[float]:
    """The least leakage in bits, if all the rows are taken to be Gaussian."""
    from tabveil.hiding.exact.program import optimal_maps, released_covariance

    roles, count = problem.roles, len(problem.roles.secrets)
    secrets, kept = (_numbers(fields, problem.rows) for fields in (roles.secrets, roles.kept))
    floor = gaussian_information_from_samples(secrets, kept, unit="bits")
    covariance = _beyond_kept(roles, problem.rows)[1]
    maps = optimal_maps(covariance, count, roles.full, budgets, problem.keep_shares)
    shown = (released_covariance(covariance, *found) for found in maps)
    return [floor + gaussian_information(matrix, count, unit="bits") for matrix in shown]


def _linear(problem: HideProblem, budgets: Sequence[float]) -> list[Channel]:
    from tabveil.hiding.exact.program import optimal_maps

    count, full = len(problem.roles.secrets), problem.roles.full
    slopes, covariance = _beyond_kept(problem.roles, problem.fitted)
    channels = []
    for gain, noise in optimal_maps(covariance, count, full, budgets, problem.keep_shares):
        seen = count if full else 0
        kept = slopes[count:] - gain @ slopes[count - seen :]
        whole = np.hstack([kept[:, :1], gain[:, :seen], kept[:, 1:], gain[:, seen:]])
        channels.append(Channel("linear", {"map": whole, "noise": noise}))
    return channels


def _numbers(fields: Sequence[RealColumn], rows: Rows) -> Array:
    """A column of ones, then each field in standard deviations."""
    return np.column_stack([np.ones(length(rows)), *(f.standard[rows[f.name]] for f in fields)])


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    seen, noise = _numbers(roles.observed, rows), arrays["noise"]
    after = seen @ arrays["map"].T + rng.normal(size=(len(seen), noise.shape[1])) @ noise.T
    return {f.name: f.nearest(z) for f, z in zip(roles.free, after.T, strict=True)}
