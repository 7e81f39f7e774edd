"""The default's errors on coded tables, over an earlier checkout's."""

import tempfile
from pathlib import Path

import pandas as pd

from coded import FIGURES, parser_for, tables_of
from harness import ROOT, heading, in_turns, row
from public_tables import existing


def coded_table(sides, runs, table, output):
    def errors():
        table.timed_synth(2.5, "auto", output)
        return table.errors(pd.read_csv(output))

    old, new = (pd.DataFrame(side).median() for side in in_turns(sides, runs, errors))
    row(table.name, *(new / old))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--earlier", type=existing, required=True, metavar="CHECKOUT")
    args = parser.parse_args()
    sides = args.earlier, ROOT
    with tables_of(args) as tables, tempfile.TemporaryDirectory() as scratch:
        heading("table, at epsilon 2.5", *FIGURES)
        for table in tables:
            coded_table(sides, args.runs, table, Path(scratch, "out.csv"))


if __name__ == "__main__":
    main()
