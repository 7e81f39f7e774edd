"""What an audit costs: the whole command, with a holdout, a target and a sensitive column.

The release is the real rows with a fifth of their cells swapped. A database is audited against
itself. Run it twice after an install, as the first audit compiles its kernels.
"""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import tabveil
from harness import heading, in_turns, row, timed_tabveil, workplace
from public_tables import existing, locate, parser_for, present, require

ROLES = {"adult": ("income", "sex"), "nhanes": ("Diabetes", "Sex"), "acs_income": ("PINCP", "SEX")}


def prepared(source: Path, folder: Path, target: str, sensitive: str) -> list:
    """The arguments of the audit of one table."""
    (real, holdout), rng = tabveil.split(source, seed=0), np.random.default_rng(0)
    swapped = [
        x.zip_with(pl.Series(rng.random(len(x)) > 0.2), x.shuffle(j)) for j, x in enumerate(real)
    ]
    paths = [folder / f"{name}.csv" for name in ("real", "release", "holdout")]
    for table, path in zip((real, pl.DataFrame(swapped), holdout), paths, strict=True):
        table.write_csv(path)
    return [*paths[:2], "--holdout", paths[2], "--target", target, "--sensitive", sensitive]


def main() -> None:
    parser = parser_for(__doc__, ROLES)
    parser.add_argument("--tables", nargs="*", choices=ROLES, help="default: those that are found")
    parser.add_argument("--database", type=existing, help="a folder with a schema.toml")
    parser.add_argument("--earlier", type=existing, help="another checkout, to time in turns")
    parser.add_argument("--runs", type=int, default=3, help="the quickest counts")
    args = parser.parse_args()
    names = present(ROLES, partial(locate, args.data)) if args.tables is None else args.tables
    sources = {name: require(args.data, name) for name in names}
    checkouts = [Path(__file__).parents[1], *filter(None, [args.earlier])]
    heading(
        "input", *(f"{x}{y}" for x in ("", "earlier ")[: len(checkouts)] for y in ("seconds", "MB"))
    )
    with workplace() as folder:

        def time(name: str, *arguments) -> None:
            job = partial(timed_tabveil, "audit", *arguments, "-o", folder / "report.html")
            best = (min(x, key=lambda y: y.seconds) for x in in_turns(checkouts, args.runs, job))
            row(name, *(y for x in best for y in (x.seconds, round(x.megabytes))))

        for name, source in sources.items():
            time(name, *prepared(source, folder, *ROLES[name]))
        if place := args.database:
            time(place.name, place, place, "--schema", place / "schema.toml")


if __name__ == "__main__":
    main()
