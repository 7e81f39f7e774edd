"""The functions that users call, and the names of the methods that a front end may offer."""

from tabveil.hiding.settings import METHODS as HIDING_METHODS
from tabveil.synth.methods import METHODS

__all__ = ["HIDING_METHODS", "METHODS"]
