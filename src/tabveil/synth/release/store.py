"""A release in a .tvl file. See docs/releases.md for the format."""

import contextlib
import math
import os
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tabveil.io.archive import read_array, require, write
from tabveil.measurements.evidence import Evidence, Marginal, Moments
from tabveil.measurements.queries import Embedding, Query
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError
from tabveil.runtime.files import PathLike
from tabveil.synth import methods
from tabveil.synth.generate.model import Model
from tabveil.synth.release import validate
from tabveil.synth.release.record import Record, domain_of

FORMAT = 3


@dataclass(frozen=True)
class _Measured:
    query: Query
    sigma: float


@dataclass(frozen=True)
class _MeasuredMoments:
    embedding: Embedding
    sigma: float


@dataclass(frozen=True)
class _Manifest:
    format: int
    kind: str
    record: Record
    marginals: tuple[_Measured, ...]
    moments: _MeasuredMoments | None
    generator: str
    ledger: str | None = None
    """The way to it from this file's folder. The file is public, so it has no whole path."""


Contents = tuple[Record, Evidence, str, Model | None, Path | None]
"""With the generator's name and the ledger. A run that stopped early left no model."""


def save(
    path: PathLike,
    record: Record,
    evidence: Evidence,
    generator: str,
    model: Model | None,
    ledger: Path | None = None,
) -> None:
    manifest, arrays = packed(record, evidence, generator, model)
    with contextlib.suppress(ValueError):  # No way leads to another drive.
        if ledger is not None:
            way = Path(os.path.relpath(ledger, Path(path).resolve().parent))
            manifest = replace(manifest, ledger=way.as_posix())
    write(path, manifest, arrays)


def packed(
    record: Record, evidence: Evidence, generator: str, model: Model | None
) -> tuple[_Manifest, dict[str, Array]]:
    """The manifest and the arrays."""
    moments = evidence.moments
    measured = tuple(_Measured(m.query, m.sigma) for m in evidence.marginals)
    embedded = _MeasuredMoments(moments.embedding, moments.sigma) if moments else None
    manifest = _Manifest(FORMAT, "synthesis", record, measured, embedded, generator)
    arrays = {"counts": np.concatenate([m.counts.ravel() for m in evidence.marginals])}
    arrays |= {"moments": moments.sums} if moments else {}
    arrays |= {f"model/{name}": array for name, array in model.arrays().items()} if model else {}
    return manifest, arrays


def unpacked(path: PathLike, document: Any, archive: zipfile.ZipFile, folder: str = "") -> Contents:
    """`document` is the manifest, and the arrays are in `folder`."""
    if document["kind"] == "mechanism":
        raise InputError(f"{path} is a mechanism from `tabveil hide`. Use it with `tabveil apply`.")
    if document["format"] > FORMAT or document["generator"] not in methods.GENERATORS:
        raise InputError(
            f"{path} was saved by a newer tabveil (format {document['format']}; this one reads "
            f"{FORMAT}). Upgrade tabveil."
        )
    manifest = msgspec.convert(document, _Manifest)
    require(manifest.format >= 1 and manifest.kind == "synthesis")
    validate.check_record(manifest.record)
    columns = manifest.record.columns
    evidence = Evidence(domain_of(columns))
    counts, start = read_array(archive, f"{folder}counts.npy"), 0
    for measured in manifest.marginals:
        shape = validate.checked_shape(measured.query, evidence.domain)
        cells = counts[start : start + math.prod(shape)]
        start += cells.size
        evidence.marginals.append(Marginal(measured.query, cells.reshape(shape), measured.sigma))
    if manifest.moments:
        sums = read_array(archive, f"{folder}moments.npy")
        evidence.moments = Moments(manifest.moments.embedding, sums, manifest.moments.sigma)
    require(start == counts.size)
    validate.check_evidence(evidence)
    names = (name for name in archive.namelist() if name.startswith(f"{folder}model/"))
    arrays = {Path(name).stem: read_array(archive, name) for name in names}
    restore = methods.model_class(manifest.generator).restore
    model = restore(evidence.domain, arrays) if arrays else None
    ledger = Path(path).resolve().parent / manifest.ledger if manifest.ledger else None
    return manifest.record, evidence, manifest.generator, model, ledger
