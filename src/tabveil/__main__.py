"""`python -m tabveil`."""

from tabveil.cli.main import main

main()
