"""The one gate between the checks and the first noisy answer, and what a run has to show for it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tabveil.privacy.accountant import Budget
from tabveil.privacy.ledger import Protected, charge_ledger
from tabveil.privacy.noise import ExactNoise, Noise
from tabveil.runtime.errors import TabveilError
from tabveil.runtime.events import checkpoint, warn
from tabveil.synth.release.record import Guarantee
from tabveil.synth.request import Request


def begin(
    request: Request, budget: Budget, protected: Protected, noise: Noise, cautions: Iterable[str]
) -> Guarantee:
    """Give the last warnings and charge the ledger. Every refusal must have come before this."""
    for message in request.cautions():
        warn(message, "setting")
    for message in cautions:
        warn(message)
    checkpoint()
    total, request.receipt.spent = None, True  # First, as Ctrl-C may come during the charge.
    try:
        if request.ledger is not None:
            total = charge_ledger(request.ledger, budget, protected, request.cap).summary()
    except TabveilError:
        request.receipt.spent = False
        raise
    return replace(
        Guarantee.of(budget, []),
        person=protected.key,
        max_rows=request.privacy_unit.max_rows,
        schema_drafted=request.schema.drafted,
        schema_reviewed=request.schema.reviewed,
        private=type(noise) is ExactNoise,
        unit_declared=request.unit is not None,
        total=total,
    )


def ledger_of(request: Request) -> Path | None:
    return None if request.ledger is None else Path(request.ledger).resolve()
