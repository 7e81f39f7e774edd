"""`python -m tabveil`."""

from tabveil.cli.main import program

program()
