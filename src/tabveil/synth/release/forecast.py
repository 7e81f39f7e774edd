"""Say when noise swamps the table, from public and noisy quantities alone."""

import decimal
import math

from tabveil.measurements.evidence import Evidence
from tabveil.privacy.accountant import rho_of
from tabveil.privacy.noise import epsilon_of
from tabveil.synth.release.record import Guarantee

_USABLE = 100.0
"""Rows for each deviation of noise, with the budget spread over one marginal per column. Below it,
a group of one row in twenty is measured to no better than a fifth of its size."""
_ROOM = 1.15
"""A remedy aims so far past that, as the next run counts its rows with an error of about 3% and
may model a few more columns."""
_MOST_EPSILON = 10.0
"""No larger one is advised. At it, an attacker's guess may be right four times in five."""
_ROUNDED_UP = decimal.Context(2, decimal.ROUND_CEILING)
_SCHEMA_ADVICE = (
    " Declaring any values and bounds that a schema does not yet give helps too, though this "
    "warning would stay."
)


def least_noise(columns: int, rho: float, max_rows: int) -> float:
    """On a count, if all of `rho` were spread over one marginal for each column."""
    return max_rows * math.sqrt(columns / (2 * rho))


def is_swamped(rows: float, columns: int, rho: float, max_rows: int) -> bool:
    return rows < _USABLE * least_noise(columns, rho, max_rows)


def forecast(evidence: Evidence, guarantee: Guarantee, discovered: bool) -> str | None:
    """Each remedy that it names ends the warning alone."""
    (rows, error), width = evidence.total(), len(evidence.domain)
    if not is_swamped(rows, width, guarantee.rho, guarantee.max_rows):
        return None
    sigma = least_noise(width, guarantee.rho, guarantee.max_rows)
    needed = _ROOM * _USABLE * sigma
    remedies, size = [f"about {_rounded_up(needed):,.0f} rows"], "too few rows to count"
    # The other remedies depend on how many rows there are, so they take the fewest that is likely.
    if evidence.is_counted:
        size = f"about {float(f'{rows:.2g}'):,.0f} rows"
        remedies += _for_the_same_rows(guarantee, width, needed / (rows - 2 * error))
    return (
        f"Noise will swamp this table: it has {size}, and each count is uncertain by "
        f"{sigma:,.0f} or more. Only the largest groups and the strongest patterns survive. "
        f"What would help: {'; or '.join(remedies)}.{_SCHEMA_ADVICE if discovered else ''}"
    )


def _for_the_same_rows(guarantee: Guarantee, width: int, shortfall: float) -> list[str]:
    """Each cuts the noise by the factor `shortfall`."""
    remedies, delta = [], guarantee.delta - guarantee.threshold_delta
    if (rho := guarantee.rho * shortfall**2) <= rho_of(_MOST_EPSILON, delta):
        remedies.append(f"an epsilon of {_rounded_up(epsilon_of(rho, delta)):g}")
    if (fewer := int(width / shortfall**2)) >= 2:
        remedies.append(f"no more than {fewer} columns")
    # A lower cap that cuts most people's rows loses as much signal as noise.
    if cap := int(guarantee.max_rows / shortfall):
        remedies.append(f"--max-rows {cap}, if few people have more rows than that")
    return remedies


def _rounded_up(number: float) -> float:
    return float(_ROUNDED_UP.create_decimal(number))
