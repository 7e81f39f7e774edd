"""`synthesize`: all that its command does."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tabveil.io.read.dialect import Dialect
from tabveil.privacy.noise import ExactNoise
from tabveil.runtime.events import Progress, entry_point, quiet
from tabveil.runtime.files import PathLike
from tabveil.synth.request import Request, Workload
from tabveil.synth.run.release import Release
from tabveil.synth.run.synthesis import run


@entry_point
def synthesize(
    data: Any,
    epsilon: float,
    *,
    delta: float = 1e-9,
    schema: PathLike | Mapping[str, Any] | None = None,
    prior: Any = None,
    method: str = "auto",
    generator: str | None = None,
    target: str | None = None,
    workload: Workload | None = None,
    analyses: str | Sequence[str] = (),
    person: str | None = None,
    max_rows: int | None = None,
    order: str | None = None,
    unit: Literal["row", "person"] | None = None,
    rare: Literal["bucket", "omit"] = "bucket",
    logic: bool | None = None,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    dialect: Dialect | None = None,
    ledger: PathLike | None = None,
    cap: float | tuple[float, float] | None = None,
    save: PathLike | None = None,
    output: Any = None,
    replace: bool = False,
    rows: int | None = None,
    card: PathLike | None = None,
    cluster: Any = None,
    device: str = "cpu",
    seed: int | None = None,
    progress: Progress = quiet,
) -> Release:
    """Measure a table under (epsilon, delta) differential privacy. Each call spends anew.

    Args:
        data: A path, or a pandas, Polars or Arrow table. Linked tables are a folder, a workbook,
            a dictionary of tables or a SQL database, and a sample of them is a dictionary. A SQL
            database is a URL, a SQLAlchemy engine, or a DuckDB or SQLite file.
        schema: A TOML file, or a dictionary of that shape. The rest is learnt privately.
        prior: What is public already and like `data`: a table or a database, given as `data` is,
            or a `Release` or its .tvl file. It is not protected.
        method: "auto", "privpgd", "aim", "mst", "rap", "gem" or "gsd".
        generator: Fits the method's measurements in place of its own: "mixture", "particles",
            "pgm", "rap", "gem" or "gsd".
        target: A column that will be predicted. More of the budget goes to its relations.
        workload: Weights for the marginals that matter most, as in {("age", "income"): 2}.
        analyses: Formulas such as "died ~ age + sex", beside the schema's analyses. They take up
            to 30% of the budget. `Release.estimate` gives their results, and the rows agree.
        person: The column that identifies a person. It is never released.
        max_rows: How many rows of each person are used. With `order`, it may be left out.
        order: The column that orders a person's rows. The release then has whole histories, each
            with a new id.
        unit: "row" if each row is a person of its own, though a column looks like a repeated id.
            "person" if `person` names the people, though another column looks as if it did.
        rare: Whether rare undeclared categories go to a named bucket, or are left out.
        logic: Whether to look for totals, skip patterns and the like, and keep them exactly. By
            default it does, unless the schema leaves nothing to learn.
        table, query: Of a SQL database: one table or view, some of its tables, or a SELECT.
        dialect: How to read a file, where that cannot be worked out.
        ledger: A file with the running total of all releases from this table.
        cap: The ledger's limit: an epsilon, or (epsilon, delta).
        save: A .tvl file for the release. The measurements go into it before the last fit, so
            that a failure there loses nothing.
        output: A file or a SQL database for the synthetic rows. Unlike a later `write`, it is
            checked before any budget is spent. `rows` is how many go into it.
        replace: Whether tables of the same names in an output database may be replaced.
        card: A file for the page that says what the release promises.
        cluster: A Dask client, or a scheduler's address. Its workers read and count the rows.
        device: "cpu" or "gpu": where the model is fitted.
        seed: Fixes post-processing only. The privacy noise is never seeded.
        progress: Called with the name of a stage and the share of it that is done.
    """
    return synthesized(data, Request.of(locals()))


@entry_point
def synthesized(data: Any, request: Request) -> Release:
    return run(data, request, ExactNoise())
