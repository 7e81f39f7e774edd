"""One table of a release in a .tvl file. See docs/releases.md for the format."""

import math
import os
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tabveil.io.archive import read_array, require
from tabveil.measurements.embedding import Embedding
from tabveil.measurements.evidence import Evidence, Marginal, PriorMixture, SecondMoments
from tabveil.measurements.queries import Query
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError
from tabveil.runtime.files import PathLike
from tabveil.synth import methods
from tabveil.synth.release import upgrade, validate
from tabveil.synth.release.model import TableModel
from tabveil.synth.release.record import Record, domain_of

FORMAT = 5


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
    moments: tuple[_MeasuredMoments, ...]
    generator: str
    ledger: str | None = None
    """See `way_to`."""


def way_to(ledger: Path | None, path: PathLike) -> str | None:
    """From the folder of the file `path`, which is public, and so holds no whole path."""
    if ledger is None:
        return None
    try:
        return Path(os.path.relpath(ledger, Path(path).resolve().parent)).as_posix()
    except ValueError:  # No way leads to another drive.
        return None


def packed(own: TableModel, ledger: str | None = None) -> tuple[_Manifest, dict[str, Array]]:
    """The manifest and the arrays."""
    evidence, model = own.evidence, own.model
    moments = evidence.moments
    measured = tuple(_Measured(m.query, m.sigma) for m in evidence.marginals)
    embedded = tuple(_MeasuredMoments(x.embedding, x.sigma) for x in moments)
    manifest = _Manifest(FORMAT, "synthesis", own.record, measured, embedded, own.generator, ledger)
    arrays = {"counts": np.concatenate([m.counts.ravel() for m in evidence.marginals])}
    arrays |= {"moments": np.concatenate([x.sums.ravel() for x in moments])} if moments else {}
    arrays |= {f"model/{name}": array for name, array in model.arrays().items()} if model else {}
    if evidence.prior:
        arrays |= {f"prior/{name}": array for name, array in vars(evidence.prior).items()}
    return manifest, arrays


def check_format(path: PathLike, document: Any, newest: int) -> None:
    if document["format"] > newest or document.get("generator") not in (None, *methods.GENERATORS):
        raise InputError(
            f"{path} was saved by a newer tabveil (format {document['format']}; this one reads "
            f"{newest}). Upgrade tabveil."
        )
    require(document["format"] >= 1)


def unpacked(
    path: PathLike, document: Any, archive: zipfile.ZipFile, folder: str = ""
) -> TableModel:
    """`document` is the manifest, and the arrays are in `folder`."""
    check_format(path, document, FORMAT)
    upgrade.table(document)
    manifest = msgspec.convert(document, _Manifest)
    require(manifest.kind == "synthesis")
    validate.check_record(manifest.record)
    columns = manifest.record.columns
    evidence = Evidence(domain_of(columns))
    counts, start = read_array(archive, f"{folder}counts.npy"), 0
    for measured in manifest.marginals:
        shape = validate.checked_shape(measured.query, evidence.domain)
        cells = counts[start : start + math.prod(shape)]
        start += cells.size
        evidence.marginals.append(Marginal(measured.query, cells.reshape(shape), measured.sigma))
    if blocks := manifest.moments:
        ends = np.cumsum([x.embedding.across.size for x in blocks])
        sums = np.split(read_array(archive, f"{folder}moments.npy").ravel(), ends[:-1])
        evidence.moments = [
            SecondMoments(x.embedding, own.reshape(x.embedding.across.shape), x.sigma)
            for x, own in zip(blocks, sums, strict=True)
        ]
    require(start == counts.size)
    if arrays := _arrays(archive, f"{folder}prior/"):
        evidence.prior = PriorMixture(*(arrays[x.name] for x in fields(PriorMixture)))
    validate.check_evidence(evidence)
    arrays = _arrays(archive, f"{folder}model/")
    restore = methods.model_class(manifest.generator).restore
    model = restore(evidence.domain, arrays) if arrays else None
    return TableModel(manifest.record, evidence, manifest.generator, model)


def _arrays(archive: zipfile.ZipFile, folder: str) -> dict[str, Array]:
    names = (name for name in archive.namelist() if name.startswith(folder))
    return {Path(name).stem: read_array(archive, name) for name in names}
