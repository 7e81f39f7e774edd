"""Save and load a mechanism: a zip of one JSON record and .npy arrays."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from tabveil.hiding.field import MOST_LEVELS, Reading, RealColumn
from tabveil.hiding.findings import HideReport
from tabveil.hiding.inputs import section
from tabveil.hiding.logic.relations import Derived
from tabveil.hiding.problem import Channel, Roles
from tabveil.hiding.release import KINDS
from tabveil.hiding.stored.checks import LARGEST, check_channel
from tabveil.hiding.stored.logic import StoredRelation, described, restored
from tabveil.hiding.stored.upgrade import upgraded
from tabveil.io import archive
from tabveil.io.archive import require
from tabveil.io.read.cells import Cells
from tabveil.rules.parse import parse_rule
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, LimitError
from tabveil.runtime.files import PathLike

FORMAT, KIND = 4, "mechanism"
_MOST_DECIMALS = 76  # Those of Arrow's widest decimal type.


@dataclass(frozen=True, eq=False)
class FittedMechanism:
    roles: Roles
    channel: Channel
    report: HideReport
    inputs: tuple[Path, ...] = ()
    """The files that it came from, which no output may replace. They are not saved."""


class _StoredField(msgspec.Struct):
    name: str
    role: str
    reading: Reading
    numeric: bool
    texts: tuple[str, ...]


class _MechanismManifest(msgspec.Struct):
    format: int
    kind: str
    notice: str
    columns: tuple[_StoredField, ...]
    dropped: tuple[str, ...]
    full: bool
    rules: tuple[str, ...]
    channel: str
    strength: float
    findings: HideReport
    logic: tuple[StoredRelation, ...] = ()
    """Format 1 has none."""


_ROLES = ("secrets", "kept", "useful")
_NOTICE = "CONFIDENTIAL: fitted to real rows without noise. It lists their values. Do not publish."


def save(path: PathLike, fitted: FittedMechanism) -> None:
    roles, channel = fitted.roles, fitted.channel
    fields = [(role, f) for role in _ROLES for f in getattr(roles, role)]
    gaps = (relation.gap for relation in roles.logic if isinstance(relation, Derived))
    fields += [("gaps", gap) for gap in gaps if gap]
    logic, arrays = described(roles.logic)
    manifest = _MechanismManifest(
        FORMAT,
        KIND,
        _NOTICE,
        tuple(_StoredField(f.name, role, f.reading, f.numeric, f.texts) for role, f in fields),
        roles.dropped,
        roles.full,
        tuple(rule.text for rule in roles.rules),
        channel.kind,
        channel.strength,
        fitted.report,
        logic,
    )
    arrays |= {f"channel/{name}": array for name, array in channel.arrays.items()}
    for j, (_, field) in enumerate(fields):
        parts = {name: getattr(field, name) for name in ("counts", "values", "starts", "costs")}
        arrays |= {f"columns/{j}/{name}": a for name, a in parts.items() if a is not None}
    text = len(msgspec.json.encode(manifest, enc_hook=lambda number: number.item()))
    size = text + sum(array.nbytes + 256 for array in arrays.values())  # Each has a header.
    if text > archive.MAX_MANIFEST_BYTES or size > archive.MAX_BYTES:
        largest = max(roles.fields, key=lambda field: sum(map(len, field.texts)))
        raise LimitError(
            f"The mechanism lists every value of {largest.name!r} and the other columns, and would "
            "be too large to open again. Fit it on fewer rows, or --drop that column."
        )
    archive.write(path, manifest, arrays)


def load(path: PathLike) -> FittedMechanism:
    return archive.read(path, _load)


def _load(path: PathLike, zipped: zipfile.ZipFile) -> FittedMechanism:
    document = archive.read_manifest(path, zipped)
    if document["kind"] != KIND:
        raise InputError(
            f"{path} is a saved synthesis, not a mechanism from `tabveil hide --save`. Draw rows "
            "from it with `tabveil sample`."
        )
    if document["format"] > FORMAT or document["channel"] not in (*KINDS, "none"):
        raise InputError(f"{path} was saved by a newer tabveil. Upgrade tabveil.")
    manifest = msgspec.convert(document, _MechanismManifest)
    columns, report = manifest.columns, manifest.findings
    require(len({c.name for c in columns}) == len(columns) <= 2 * limits.COLUMNS)  # With gaps.
    # The budget is the one number here that a user may have made as large as they liked.
    require(_is_modest(document | {"findings": document["findings"] | {"budget": 0}}))
    require(0 <= manifest.strength <= 1 and 0 <= report.held_out <= report.rows)
    require(all(sum(g.rows for g in found.groups) == report.rows for found in report.exposures))
    members = (name for name in zipped.namelist() if name.endswith(".npy"))
    arrays = {name.removesuffix(".npy"): archive.read_array(zipped, name) for name in members}
    fields: dict[str, list[RealColumn]] = {role: [] for role in (*_ROLES, "gaps")}
    for j, column in enumerate(columns):
        fields[column.role].append(_field(column, section(arrays, f"columns/{j}/"), report.rows))
    secrets, kept, useful, gaps = map(tuple, fields.values())
    require(bool(secrets and useful))
    rules = tuple(parse_rule(text, [f.name for f in (*kept, *useful)]) for text in manifest.rules)
    logic = restored(manifest.logic, arrays, kept, useful, gaps)
    roles = Roles(secrets, kept, useful, manifest.full, rules, manifest.dropped, logic)
    channel = Channel(manifest.channel, section(arrays, "channel/"), manifest.strength)
    channel = upgraded(channel, roles)
    check_channel(channel, roles)
    return FittedMechanism(roles, channel, report, (Path(path).resolve(),))


def _is_modest(part: object) -> bool:
    """Whether every number in some JSON is below `LARGEST`."""
    if isinstance(part, dict | list):
        return all(map(_is_modest, part.values() if isinstance(part, dict) else part))
    return not isinstance(part, int | float) or abs(part) < LARGEST


def _field(column: _StoredField, arrays: dict[str, Array], rows: int) -> RealColumn:
    counts, values, starts = arrays["counts"], arrays["values"], arrays["starts"]
    require(counts.shape == (len(column.texts),) and counts.dtype.kind == starts.dtype.kind == "i")
    require(counts.min() > 0 and counts.sum(dtype=float) == rows)
    require(values.ndim == starts.ndim == 1 and column.numeric <= len(values) <= len(counts))
    require(starts[0] == 0 and starts[-1] < len(counts) and len(starts) <= MOST_LEVELS)
    require(bool((values[1:] > values[:-1]).all() and (starts[1:] > starts[:-1]).all()))
    if (huge := np.flatnonzero(np.abs(values) >= LARGEST)).size:  # Its text must say so too.
        texts = pl.Series(column.texts).gather(huge)
        read = (column.reading.numbers(Cells(texts, np.arange(huge.size), mark)) for mark in ".,")
        require(any(np.allclose(numbers, values[huge]) for numbers in read))
    if notation := column.reading.notation:
        require(notation.step > 0)
        require(all(0 <= n <= _MOST_DECIMALS for n in (notation.decimals, notation.min_decimals)))
    costs = arrays.get("costs")
    require(costs is None or costs.shape == (len(starts),) * 2)
    return RealColumn(
        column.name, column.reading, column.texts, counts, values, starts, column.numeric, costs
    )
