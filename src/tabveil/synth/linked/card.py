"""The card of a linked release."""

from tabveil.runtime.errors import TabveilError
from tabveil.synth.linked.record import LinkedRecord


def render(record: LinkedRecord) -> str:
    raise TabveilError("A release of linked tables has no card. Leave out --card.")
