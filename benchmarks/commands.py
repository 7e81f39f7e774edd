"""Whole commands as a user waits for them, in turns with an earlier checkout's if one is given.

Each figure is that of the quickest run, as a busy machine only ever adds time.
"""

import contextlib
import os
import tempfile
from functools import partial
from unittest import mock

from harness import ROOT, heading, in_turns, row, timed_tabveil, workplace
from public_tables import existing, locate, parser_for, present

SYNTH = "synth {} --epsilon 1 -o out.csv"
COMMANDS = {  # The table, and the command. Those after the first read what it wrote.
    "synth": ("adult", "synth {} --epsilon 1 -o adult.csv --save adult.tvl"),
    "verify": ("adult", "verify adult.tvl {} --analysis income~age+sex+race --epsilon 0.5"),
    "sample": ("adult", "sample adult.tvl --rows 2000000 -o many.parquet"),
    "audit": ("adult", "audit {} adult.csv --target income --sensitive sex -o audit.html"),
    "hide": ("adult", "hide {} --sensitive sex --keep income --distortion 0.1 -o out.csv"),
    "first-synth": ("adult", SYNTH),
    "synth-diabetes": ("diabetes", SYNTH),
    "synth-nhanes": ("nhanes", SYNTH + " --card card.html"),
}


def cost(name, data, scratch):
    """Each checkout has a folder of its own. A first run has an empty cache of kernels."""
    table, words = COMMANDS[name]
    with workplace(scratch / os.environ["PYTHONPATH"].replace(os.sep, "-")) as folder:
        arguments = [word.format(locate(data.resolve(), table)) for word in words.split()]
        with tempfile.TemporaryDirectory() as empty, contextlib.chdir(folder):
            cache = {"NUMBA_CACHE_DIR": empty} if name == "first-synth" else {}
            with mock.patch.dict(os.environ, cache):
                return timed_tabveil(*arguments)


def main():
    parser = parser_for(__doc__, ("adult", "diabetes", "nhanes"))
    parser.add_argument("--earlier", type=existing, metavar="CHECKOUT")
    parser.add_argument("--only", nargs="+", default=list(COMMANDS), choices=list(COMMANDS))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    sides = [ROOT, args.earlier.resolve()] if args.earlier else [ROOT]
    names = present(
        dict.fromkeys(["synth", *args.only]), lambda x: locate(args.data, COMMANDS[x][0])
    )
    heading("command", *["seconds", "peak MB", "earlier seconds", "earlier MB"][: 2 * len(sides)])
    with workplace() as scratch:
        for name in names:
            runs = in_turns(sides, args.runs, partial(cost, name, args.data, scratch))
            best = [min(side, key=lambda each: each.seconds) for side in runs]
            row(name, *(x for each in best for x in (each.seconds, round(each.megabytes))))


if __name__ == "__main__":
    main()
