"""`tabveil.split` and `tabveil.audit`."""

import numbers
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec

from tabveil.auditing import split as splitting
from tabveil.auditing.options import AuditOptions
from tabveil.auditing.results.audits import Results
from tabveil.auditing.sides import name_of
from tabveil.columns.dropped import Said
from tabveil.columns.schema import load_schema
from tabveil.columns.tree import Tree, tree_of
from tabveil.hiding.settings import names_of
from tabveil.io.output import Outline, destination, outlines_of, output_for
from tabveil.io.read.database import chosen, is_database, open_database, paths_among, places_of
from tabveil.io.read.dialect import Dialect
from tabveil.noiseless.reading import read_source, whole
from tabveil.report import audit as report
from tabveil.runtime.errors import OutputError, SettingError
from tabveil.runtime.events import Progress, entry_point, quiet
from tabveil.runtime.files import PathLike, check_outputs, path_of, replacing
from tabveil.runtime.limits import CELLS
from tabveil.runtime.randomness import seeded

_PAGES = (".html", ".htm")


@entry_point
def split(
    data: Any,
    share: float = 0.2,
    *,
    person: str | None = None,
    unit: Literal["row", "person"] | None = None,
    schema: PathLike | Mapping[str, Any] | None = None,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    dialect: Dialect | None = None,
    seed: int | None = None,
    output: Any = None,
    holdout: Any = None,
    replace: bool = False,
) -> tuple[Any, Any]:
    """The rows to make a release from, and the holdout, as the kind of table that went in.

    A file gives Polars tables: of its own types for Parquet, and of text otherwise. Linked tables
    give two dictionaries: a top row goes with all its descendants, and a public table to both.

    Args:
        data: A path, or a pandas, Polars or Arrow table. For linked tables, a dictionary of those,
            a folder, a workbook or a SQL database.
        share: Each person's chance of being held out.
        person: The column that identifies a person. All of a person's rows go the same way. Of
            linked tables, it is a column of the top one.
        unit: As for `synthesize`. Linked tables are refused without it if a column looks like the
            id of people who would be parted.
        schema: A TOML file, or a dictionary of the same shape, that says how tables are linked.
        table, query: Of a SQL database: one table or view, some of its tables, or a SELECT.
        dialect: How to read a file, where that cannot be worked out.
        seed: The same seed gives the same split.
        output, holdout: Files or SQL databases for the two parts. Both are written, or neither.
        replace: Whether tables of the same names in an output database may be replaced.
    """
    train, held = split_parts(data, locals(), hold=True)
    return train.frames(), held.frames()


@entry_point
def split_parts(
    data: Any, options: Mapping[str, Any], hold: bool = False
) -> list[splitting.SplitPart]:
    """`split`, with no frames made. Unless `hold`, a large table goes to the files in parts."""
    given = (options["output"], options["holdout"])
    paths = [destination(x, options["replace"]) for x in given if x is not None]
    if len(paths) == 1:
        raise SettingError(
            "A split has two parts. Give both output and holdout, or neither.", "holdout"
        )
    declared, said = load_schema(options["schema"]), _said(options["person"], None, options["unit"])
    share, dialect, rng = options["share"], options["dialect"], seeded(options["seed"])
    if not isinstance(share, numbers.Real) or not 0 < float(share) < 1:
        raise SettingError(
            f"The share must lie between 0 and 1, not {share!r}. Write 20% as 0.2.", "share"
        )
    data, tree = (
        chosen(data, options["table"], options["query"], bool(declared.tables) or None),
        None,
    )
    if is_database(data, bool(declared.tables)):
        data = open_database(data)
        tree = tree_of(declared, data.catalogue, said)
    outputs = [output_for(path, tree is not None) for path in paths]
    tables = outlines_of(data, [*tree.written, *tree.public] if tree else ())
    for i, output in enumerate(outputs):
        output.check_place(tables, places_of(data, *declared.files, *paths[:i]))
    if tree:
        parts = splitting.of_database(data, tree, said, float(share), dialect, rng)
    else:
        hold |= not {x.format_for("") for x in outputs} <= {*splitting.STREAMED_FORMATS}
        source = read_source(data, dialect, most_cells=CELLS if hold else None)
        if hold:
            whole(source)
        parts = splitting.of_table(data, source, float(share), said.person, rng)
    if paths:
        splitting.write_parts(paths, parts)
    return parts


def _said(person: str | None, order: str | None, unit: str | None) -> Said:
    """A frame's columns may be named by numbers."""
    person, order = (None if x is None else str(x) for x in (person, order))
    said = Said(person, order, unit=unit)
    said.check()
    return said


class Audit:
    """Made by `audit`. It is computed on real rows without noise, so it is confidential."""

    def __init__(self, results: Results, inputs: Sequence[PathLike] = ()) -> None:
        self._results, self._inputs = results, inputs

    def __repr__(self) -> str:
        return report.summary(self._results)

    @property
    def figures(self) -> dict[str, dict[str, float | None]]:
        """For each release's name, its figures. None stands for one that cannot be had."""
        return {release.name: dict(release.figures) for release in self._results.releases}

    @property
    def missed(self) -> list[str]:
        """The names of the limits that some release missed."""
        limits = (limit for release in self._results.releases for limit in release.limits)
        return list(dict.fromkeys(limit.name for limit in limits if not limit.met))

    @property
    def alarms(self) -> list[str]:
        """A sentence for each release that leaks, and for each limit that one missed."""
        return report.alarms(self._results)

    def to_dict(self) -> dict[str, Any]:
        """All that the JSON file holds."""
        return msgspec.json.decode(msgspec.json.encode(self._results))

    def save(self, path: PathLike) -> None:
        """Write the page, or the JSON if the name ends in .json."""
        suffix = Path(path).suffix.lower()
        if suffix not in (*_PAGES, ".json"):
            raise OutputError(
                f"Cannot tell the format of {path}. End its name with .html or .json."
            )
        check_outputs([path], self._inputs)
        _write(self._results, path, as_json=suffix == ".json")


@entry_point
def audit(
    real: Any,
    *releases: Any,
    holdout: Any = None,
    target: str | None = None,
    sensitive: str | Sequence[str] = (),
    analyses: str | Sequence[str] = (),
    paired: bool = False,
    schema: PathLike | Mapping[str, Any] | None = None,
    person: str | None = None,
    order: str | None = None,
    unit: Literal["row", "person"] | None = None,
    limits: PathLike | Mapping[str, Any] | None = None,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    dialect: Dialect | None = None,
    progress: Progress = quiet,
    output: PathLike | None = None,
    json: PathLike | None = None,
) -> Audit:
    """Measure what releases of a table are good for, and what fresh attackers learn from them.

    Args:
        real: What the releases were made from: a path, or a pandas, Polars or Arrow table. For
            linked tables, a dictionary of those, a folder, a workbook or a SQL database.
        releases: Data of the same kinds, from any tool; or one dictionary of releases, by name.
        holdout: Real rows that no release has seen. Membership inference needs them.
        target: A column for the downstream model to predict.
        sensitive: Columns for attackers to guess. Of linked tables, "visits.fee" names one.
        analyses: Formulas such as "died ~ age + sex", to fit on the real rows and on each release.
            They are added to those of the schema.
        paired: Whether each release has the real rows in their order, as that of `hide` does.
        schema: A TOML file, or a dictionary of the same shape. It says how to read the columns,
            how tables are linked, and gives rules and analyses to check.
        person: The column that identifies a person, if one may have several rows. Of linked
            tables, it is a column of the top one.
        order: With `person`, the column that orders a person's rows. Histories and whole persons
            are then audited too, so each release needs ids of its own in the column `person`.
        unit: As for `synthesize`. Linked tables are refused without it if a column looks like the
            id of people who would be attacked in parts.
        limits: A TOML file, or a dictionary such as {"max": {"tv2": 0.03}}. See `Audit.missed`.
        table, query: Of a real SQL database: one table or view, some of its tables, or a SELECT.
        dialect: How to read the real file and the holdout, where that cannot be worked out.
        progress: Called with the name of a stage and the share of it that is done.
        output, json: Files for the page and for the JSON, which `Audit.save` can also write later.
    """
    from tabveil.auditing.examine import examine  # It needs Numba, and `split` does not.

    declared, said, tree = load_schema(schema), _said(person, order, unit), None
    real = chosen(real, table, query, bool(declared.tables) or None)
    if is_database(real, bool(declared.tables)):
        tree = tree_of(declared, open_database(real).catalogue, said)
    target, secrets = None if target is None else str(target), names_of(sensitive)
    options = AuditOptions(
        declared, dialect or Dialect(), target, secrets, said, paired, names_of(analyses), tree
    )
    _check_linking(options, said.order, tree)
    usual = getattr(outlines_of(real).get("", Outline()).definition, "name", "")
    opened = partial(chosen, several=tree is not None, usual=usual)
    named = {name: opened(x) for name, x in _named(_unwrapped(releases, tree)).items()}
    holdout = opened(holdout)
    sources = [source for source in (real, holdout, *named.values()) if source is not None]
    if tree is not None:
        sources = [x for source in sources for x in open_database(source).data.values()]
    inputs = paths_among(*sources, limits, *options.schema.files)
    check_outputs([output, json], inputs)
    if output is not None and Path(output).suffix.lower() not in _PAGES:
        raise OutputError(
            f"{output} will be a web page, so end its name with .html. For JSON, add --json FILE.",
            "output",
        )
    results = examine(real, named, holdout, options, limits)
    for path, as_json in ((output, False), (json, True)):
        if path is not None:
            _write(results, path, as_json=as_json)
    return Audit(results, inputs)


def _check_linking(options: AuditOptions, order: str | None, tree: Tree | None) -> None:
    if tree is not None and order not in (None, *(x.order for x in tree.tables.values())):
        raise SettingError(
            f"--order has no rows to order, as --person is the key of {tree.top!r}. Give each "
            "table below it its order in the schema.",
            "order",
        )
    if order is not None and options.schema.spec(order).type == "drop":
        raise SettingError(f"The column {order!r} for --order is dropped. Choose another.", "order")
    if options.paired and (tree is not None or order is not None):
        raise SettingError(
            "--paired is for one table from tabveil hide, and not for linked tables or --order. "
            "Audit each hidden table on its own.",
            "paired",
        )


def _unwrapped(releases: Sequence[Any], tree: Tree | None) -> Sequence[Any]:
    """One dictionary is a release if it holds tables, and otherwise names several releases."""
    only = releases[0] if len(releases) == 1 else None
    if tree is None or not isinstance(only, Mapping):
        return releases
    tables = (x for name, x in only.items() if name in tree.written or not path_of(x))
    return [[only]] if any(not isinstance(x, Mapping) for x in tables) else releases


def _named(releases: Sequence[Any]) -> dict[str, Any]:
    """From paths and tables, or from one list or dictionary of them."""
    only = releases[0] if len(releases) == 1 else None
    sources = list(only) if isinstance(only, list | tuple) else releases
    if isinstance(only, Mapping):
        result = {str(name): source for name, source in only.items()}
    else:
        many = len(sources) > 1
        names = [
            name_of(s, f"release {i}" if many else "release") for i, s in enumerate(sources, 1)
        ]
        if len(set(names)) < len(names):
            names = [
                str(destination(s)) if path_of(s) else x
                for s, x in zip(sources, names, strict=True)
            ]
        result = dict(zip(names, sources, strict=True))
    if not result:
        raise SettingError(
            "There is no release to audit. Give at least one after the real table.", "releases"
        )
    return result


def _write(results: Results, path: PathLike, *, as_json: bool) -> None:
    if as_json:
        content = msgspec.json.format(msgspec.json.encode(results), indent=1) + b"\n"
    else:
        content = report.page(results).encode()
    with replacing(path) as file:
        file.write(content)
