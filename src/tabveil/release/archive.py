"""The .tvl file: a zip of `release.json` and .npy arrays. See docs/releases.md for the format."""

import io
import math
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tabveil import methods
from tabveil.errors import TabveilError
from tabveil.files import PathLike, replacing, unreadable
from tabveil.generate.model import Model
from tabveil.measurements import Array, Embedding, Evidence, Marginal, Moments, Query
from tabveil.release import validate
from tabveil.release.record import Record, domain_of

FORMAT = 1
MAX_BYTES, MAX_MANIFEST_BYTES = 1_000_000_000, 100_000_000
_MANIFEST = "release.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, IndexError)
_ODDITIES = (msgspec.MsgspecError, NotImplementedError, RuntimeError, OverflowError, SyntaxError)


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


Contents = tuple[Record, Evidence, str, Model | None]
"""With the generator's name. There is no model if the run stopped before it was fitted."""


def save(
    path: PathLike, record: Record, evidence: Evidence, generator: str, model: Model | None
) -> None:
    moments = evidence.moments
    measured = tuple(_Measured(m.query, m.sigma) for m in evidence.marginals)
    embedded = _MeasuredMoments(moments.embedding, moments.sigma) if moments else None
    manifest = _Manifest(FORMAT, "synthesis", record, measured, embedded, generator)
    arrays = {"counts": np.concatenate([m.counts.ravel() for m in evidence.marginals])}
    arrays |= {"moments": moments.sums} if moments else {}
    arrays |= {f"model/{name}": array for name, array in model.arrays().items()} if model else {}
    write(path, manifest, arrays)


def write(path: PathLike, manifest: object, arrays: dict[str, Array]) -> None:
    text = msgspec.json.encode(manifest, enc_hook=lambda number: number.item())  # NumPy's scalars.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a fixed date. The clock would tell how long the run took.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
            archive.writestr(
                zipfile.ZipInfo(f"{name}.npy"), buffer.getvalue(), zipfile.ZIP_DEFLATED
            )


def load(path: PathLike) -> Contents:
    return read(path, _load)


def read(path: PathLike, loader: Callable[[PathLike, zipfile.ZipFile], Any]) -> Any:
    try:
        file = Path(path).open("rb")  # noqa: SIM115  (an error here is not damage)
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            return loader(path, archive)
    except TabveilError:
        raise
    except (*_DAMAGE, *_ODDITIES, OSError):
        raise TabveilError(
            f"{path} is damaged, truncated or not a saved release. Copy it again from where "
            "`--save` wrote it."
        ) from None


def read_manifest(path: PathLike, archive: zipfile.ZipFile) -> Any:
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES or archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise TabveilError(f"{path} is too large to be a saved release. Check where it came from.")
    return msgspec.json.decode(_member(archive, _MANIFEST))


def _load(path: PathLike, archive: zipfile.ZipFile) -> Contents:
    document = read_manifest(path, archive)
    if document["kind"] == "mechanism":
        raise TabveilError(
            f"{path} is a mechanism from `tabveil hide`. Use it with `tabveil apply`."
        )
    if document["format"] > FORMAT or document["generator"] not in methods.GENERATORS:
        raise TabveilError(
            f"{path} was saved by a newer tabveil (format {document['format']}; this one reads "
            f"{FORMAT}). Upgrade tabveil."
        )
    manifest = msgspec.convert(document, _Manifest)
    validate.require(manifest.format == FORMAT and manifest.kind == "synthesis")
    validate.check_record(manifest.record)
    evidence = Evidence(domain_of(manifest.record.columns))
    counts, start = read_array(archive, "counts.npy"), 0
    for measured in manifest.marginals:
        shape = validate.checked_shape(measured.query, evidence.domain)
        cells = counts[start : start + math.prod(shape)]
        start += cells.size
        evidence.marginals.append(Marginal(measured.query, cells.reshape(shape), measured.sigma))
    if manifest.moments:
        sums = read_array(archive, "moments.npy")
        evidence.moments = Moments(manifest.moments.embedding, sums, manifest.moments.sigma)
    validate.require(start == counts.size)
    validate.check_evidence(evidence)
    arrays = {
        Path(n).stem: read_array(archive, n) for n in archive.namelist() if n.startswith("model/")
    }
    restore = methods.model_class(manifest.generator).restore
    model = restore(evidence.domain, arrays) if arrays else None
    return manifest.record, evidence, manifest.generator, model


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than its stated size is unpacked, whatever the stream holds."""
    info = archive.getinfo(name)
    validate.require(info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))
    with archive.open(info) as member:
        return member.read(info.file_size + 1)


def read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """NumPy's own loader would first allocate whatever shape the header claims."""
    raw = _member(archive, name)
    stream = io.BytesIO(raw)
    validate.require(np.lib.format.read_magic(stream) == (1, 0))
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    validate.require(dtype.kind in "iuf" and not fortran)
    array = np.frombuffer(raw, dtype, offset=stream.tell()).reshape(shape).copy()
    validate.require(bool(np.isfinite(array).all()))
    return array
