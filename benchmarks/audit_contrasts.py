"""How often the audit finds a wrong contrast that is not there, and one that is.

False alarms: real rows of each .csv or .csv.gz file in DATA stand in for a release. So do real
people of each --database, a folder with a file for each table and a schema.toml.
Power: if DATA has NHANES, diabetes is moved among white and black people in rows drawn from it.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import tabveil
from audit_linked import of_people, read
from public_tables import every_file, existing, locate, parser_for
from tabveil.auditing import sides, study
from tabveil.auditing.options import AuditOptions
from tabveil.auditing.rows import Points
from tabveil.auditing.utility import contrasts
from tabveil.columns.schema import Schema
from tabveil.io.read.dialect import Dialect

PLANTED = [(1, 0.061, 0.103), (0.5, 0.061, 0.103), (0.25, 0.061, 0.103), (1, 0.083, 0.112)]
"""The share of NHANES's rows in each table, and the released rates of black and of white people."""


def loaded(real, releases):
    options = AuditOptions(Schema(), Dialect())
    tables = study.load(sides.read(real, releases, None, options), options)
    return [x.select(tables.compared) for x in (tables.real, *(x.rows for x in tables.releases))]


def found(real: Points, release: Points, rng: np.random.Generator):
    """A row that was drawn twice stands for two people."""
    real = replace(real, owners=np.arange(len(real)))
    search = contrasts.of_table(real, release, np.arange(len(release)), (), rng)
    return search.found + search.lost


def true_samples(size: int, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
    order = rng.permutation(size)
    return {
        "the other half": np.split(order, [size // 2]),
        "a holdout of a fifth": np.split(order, [size - size // 5]),
        "a release 20 times as large as the real table": np.split(order, [size // 21]),
        "the real rows, drawn again": [order, rng.integers(size, size=size)],
    }


def false_alarms(paths: list[Path], repeats: int, most: int) -> None:
    alarms, rng = Counter(), np.random.default_rng(0)
    for path in paths:
        (whole,) = loaded(path, {})
        for _ in range(repeats):
            rows = whole.at_most(most, rng)
            for name, parts in true_samples(len(rows), rng).items():
                alarms[name] += bool(found(*map(rows.take, parts), rng))
    for name, count in alarms.items():
        print(f"| {name} | {count} of {repeats * len(paths):,} |")


def linked_alarms(folders: list[Path], repeats: int, most: int) -> None:
    alarms, rng = 0, np.random.default_rng(0)
    for folder in folders:
        schema, links, whole = read(folder)
        for _ in range(repeats):
            people = rng.permutation(len(whole[next(iter(links))]))[:most]
            real, other = (of_people(whole, links, x) for x in np.array_split(people, 2))
            figures = tabveil.audit(real, other, schema=schema).figures["release"]
            alarms += any(figures[f"{x}_contrasts"] for x in ("reversed", "invented", "lost"))
    print(f"| other people of a database | {alarms} of {repeats * len(folders)} |")


def planted(table: pl.DataFrame, black: float, white: float) -> pl.DataFrame:
    """As few answers as need be are changed, so that diabetes keeps its other relations."""
    answers, rng = table["Diabetes"].to_numpy().copy(), np.random.default_rng(0)
    for race, rate in (("Black", black), ("White", white)):
        group = (table["Race1"] == race).to_numpy()
        yes, no = (np.flatnonzero(group & (answers == x)) for x in ("Yes", "No"))
        more = round(rate * (yes.size + no.size)) - yes.size
        changed = rng.choice(no if more > 0 else yes, abs(more), replace=False)
        answers[changed] = "Yes" if more > 0 else "No"
    return table.with_columns(Diabetes=pl.Series(answers, dtype=pl.String))


def power(path: Path, repeats: int) -> None:
    """Both tables are drawn afresh each time, so each has the noise of a sample."""
    table, rng = pl.read_csv(path, infer_schema=False), np.random.default_rng(0)
    real, *releases = loaded(table, {str(x): planted(table, *x[1:]) for x in PLANTED})
    print("\n| rows | released rates | found | as reversed |\n|---|---|---|---|")
    for (share, black, white), release in zip(PLANTED, releases, strict=True):
        size, states = round(share * len(real)), Counter()
        for _ in range(repeats):
            drawn = (x.take(rng.integers(len(real), size=size)) for x in (real, release))
            pair = {"Diabetes", "Race1"}
            states.update(x.state for x in found(*drawn, rng) if {x.column, x.by} == pair)
        rates = f"{black:.1%} and {white:.1%}"
        print(f"| {size:,} | {rates} | {states.total()} of {repeats} | {states['reversed']} |")


def main() -> None:
    parser = parser_for(__doc__, ["nhanes"])
    parser.add_argument("--database", type=existing, action="append", default=[])
    parser.add_argument("--repeats", type=int, default=50, help="a database gets a fifth of them")
    parser.add_argument("--rows", type=int, default=20_000, help="the most to use of a table")
    parser.add_argument("--people", type=int, default=4000, help="the most to use of a database")
    arguments = parser.parse_args()
    print("| release | audits with an alarm |\n|---|---|")
    false_alarms(every_file(arguments.data), arguments.repeats, arguments.rows)
    if arguments.database:
        linked_alarms(arguments.database, max(arguments.repeats // 5, 1), arguments.people)
    if nhanes := locate(arguments.data, "nhanes"):
        power(nhanes, arguments.repeats)


if __name__ == "__main__":
    main()
