"""Read the tables of an audit, check that they belong together, and put them on the same scales."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from tabveil.auditing import breaches, copies
from tabveil.auditing.rows import Rows
from tabveil.auditing.scales import Scale, scale_of
from tabveil.columns.analysis import Analysis, all_analyses
from tabveil.columns.declared import released_storage
from tabveil.columns.schema import Schema
from tabveil.io.read.cells import Table, remark_lines
from tabveil.io.read.dialect import Dialect
from tabveil.noiseless.reading import Sample, read_sample
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, SettingError, TabveilError, suggest
from tabveil.runtime.events import warn
from tabveil.runtime.files import PathLike

OWNER = "(person)"
"""The column that the audit of a database adds to each table, to number its people."""
_SEED = 0x5A3B1E
"""Of the samples of large tables. They then have the same rows in every audit."""


@dataclass(frozen=True)
class AuditOptions:
    schema: Schema
    dialect: Dialect
    target: str | None = None
    sensitive: tuple[str, ...] = ()
    person: str | None = None
    paired: bool = False
    formulas: tuple[str, ...] = ()

    @property
    def has_rules(self) -> bool:
        specs = self.schema.columns.values()
        return bool(self.schema.rules) or any(x.asked_if or x.derived for x in specs)


@dataclass(frozen=True, eq=False)
class ReleasedTable:
    name: str
    rows: Rows
    table: Table
    owners: Array
    """A number for each row's person, by its own ids. A row with none stands alone."""
    strangers: list[str]
    """Its columns that the real table lacks."""
    sampled: str = ""
    """What `rows` are, if they are not all of it."""


@dataclass(frozen=True, eq=False)
class AuditTables:
    options: AuditOptions
    real: Rows
    holdout: Rows | None
    releases: list[ReleasedTable]
    whole: Sample
    """The real table as it was read."""
    rules: Sequence[breaches.Checked] = ()
    analyses: Sequence[Analysis] = ()

    @property
    def compared(self) -> list[str]:
        """The columns that describe people. The others are checked only for copied values."""
        plain = [scale.name for scale in self.real.scales if not scale.identifier]
        return plain or self.real.names


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def name_of(source: Any, otherwise: str) -> str:
    name = (Path(source).name or str(source)) if is_path(source) else otherwise
    return name.encode(errors="replace").decode()


def load(
    real: Any, releases: Mapping[str, Any], holdout: Any, options: AuditOptions
) -> AuditTables:
    name = name_of(real, "The real table")
    whole = _read(real, name, options, options.schema.columns)
    table = whole.table
    if table.rows < 2:
        raise InputError(
            f"{name} has only one row. Give the table that the release was made from.", "real"
        )
    owners = PrivacyUnit(options.person).owners(table, name)
    rows = Rows.of(table, _scales(table, options), owners)
    kept = [s.name for s in released_storage(table.layout, options.schema, options.person)]
    rules = breaches.check_real(options.schema, table, rows.scales)
    analyses = all_analyses(options.schema.analyses, options.formulas, kept)
    study = AuditTables(options, rows, None, [], whole, rules, analyses)
    if holdout is not None:
        study = replace(study, holdout=_holdout(holdout, table, study))
    return replace(study, releases=[_release(*item, study) for item in releases.items()])


def _read(
    source: Any,
    name: str,
    options: AuditOptions,
    names: Collection[str],
    share: float | None = None,
) -> Sample:
    most, categories = limits.AUDITED_CELLS, options.schema.categories
    sample = read_sample(source, options.dialect, names, most, _SEED, share, categories)
    if not sample.table.rows:
        raise InputError(f"{name} has no rows. Check that it is the right table.")
    remarks = remark_lines(sample.table.remarks)
    remarks += [f"It is large, so the audit uses {sample.note}."] * (sample.share < 1)
    for remark in remarks:
        warn(f"{name}: {remark}")
    return sample


def _scales(table: Table, options: AuditOptions) -> list[Scale]:
    kept = [s.name for s in released_storage(table.layout, options.schema, options.person)]
    asked = [("--target", options.target), *(("--sensitive", name) for name in options.sensitive)]
    for flag, name in asked:
        if name is not None and name not in kept:
            remedy = "Choose another." if name in table.cells else suggest(name, kept)
            fault = (
                "is the id, or is dropped" if name in table.cells else "is not in the real table"
            )
            raise SettingError(f"The column {name!r} for {flag} {fault}. {remedy}", flag[2:])
    wanted = {name for _, name in asked}
    scales = []
    for storage in table.layout.columns:
        spec = options.schema.spec(storage.name)
        scale = scale_of(table, storage, spec, options.dialect.date_order)
        identifier = storage.name not in kept or (scale.identifier and storage.name not in wanted)
        scales.append(replace(scale, identifier=identifier))
    return scales


def _holdout(source: Any, real: Table, study: AuditTables) -> Rows:
    name, person = name_of(source, "The holdout"), study.options.person
    table = _read(source, name, study.options, study.real.names).table
    if absent := [column for column in study.compared if column not in table.cells]:
        raise InputError(
            f"{name} has no column {absent[0]!r}. A holdout has the real table's columns: make "
            "both with `tabveil split`.",
            "holdout",
        )
    scales = [scale for scale in study.real.scales if scale.name in table.cells]
    rows = Rows.of(table, scales, PrivacyUnit(person).owners(table, name))
    remedy = (
        "An attack could then not tell who is in the table, however much leaked. Give as REAL only "
        "the part that the release was made from, as `tabveil split{}` writes it."
    )
    if person and (both := PrivacyUnit(person).shared(real, table, name)):
        raise InputError(
            f"{both:,} people are in both the holdout and the real table. "
            + remedy.format(" --person"),
            "holdout",
        )
    if copies.overlaps(study.real.select(study.compared), rows.select(study.compared)):
        raise InputError(
            "Many rows of the holdout are also in the real table. " + remedy.format(""), "holdout"
        )
    return rows


def _release(name: str, source: Any, study: AuditTables) -> ReleasedTable:
    sample = _read_release(name, source, study)
    table = sample.table
    if not set(study.compared) & set(table.cells):
        raise InputError(
            f"{name} has none of the real table's columns, such as {study.compared[0]!r}. Give a "
            "release of this table, with the same column names.",
            "releases",
        )
    if study.options.paired and sample.rows != study.whole.rows:
        raise SettingError(
            f"{name} has {sample.rows:,} rows and the real table {study.whole.rows:,}, but "
            "--paired needs the same rows in the same order. For a synthetic table, leave out "
            "--paired.",
            "paired",
        )
    own = [column for column in table.cells if column != OWNER]
    scales = [scale for scale in study.real.scales if scale.name in own]
    rows = Rows.of(table, scales, study.real.owners if study.options.paired else None)
    owners = rows.owners if study.options.paired else _owners(table, study.options.person)
    strangers = [column for column in own if column not in rows.names]
    return ReleasedTable(name, rows, table, owners, strangers, sample.note * (sample.share < 1))


def _owners(table: Table, person: str | None) -> Array:
    alone = np.arange(table.rows)
    if person not in table.cells:
        return alone
    ids = PrivacyUnit(person).ids(table)
    return np.where((ids.texts == "").to_numpy()[ids.index], len(ids.texts) + alone, ids.index)


def _read_release(name: str, source: Any, study: AuditTables) -> Sample:
    """A release is seldom laid out as the real file is, so that dialect is only the second try."""
    if is_path(source) and Path(source).suffix.lower() == ".tvl":
        raise InputError(
            f"{name} is a saved model and not a table. Write rows from it first, with `tabveil "
            "sample` or `tabveil apply`."
        )
    share = study.whole.share if study.options.paired else None
    try:
        return _read(
            source, name, replace(study.options, dialect=Dialect()), study.real.names, share
        )
    except TabveilError:
        if study.options.dialect == Dialect():
            raise
    return _read(source, name, study.options, study.real.names, share)


def named(releases: Sequence[Any]) -> dict[str, Any]:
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
            names = [str(s) if is_path(s) else name for s, name in zip(sources, names, strict=True)]
        result = dict(zip(names, sources, strict=True))
    if not result:
        raise SettingError(
            "There is no release to audit. Give at least one after the real table.", "releases"
        )
    return result
