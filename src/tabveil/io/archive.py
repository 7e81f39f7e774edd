"""The .tvl container: a zip of `release.json` and .npy arrays. No pickle."""

import io
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.environment import check_process
from tabveil.runtime.errors import InputError, TabveilError, about_file
from tabveil.runtime.files import PathLike, replacing, unreadable


def require(condition: bool) -> None:
    if not condition:
        raise ValueError("the release is inconsistent")


MAX_BYTES, MAX_MANIFEST_BYTES = 1_000_000_000, 100_000_000
_MANIFEST = "release.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, IndexError)
_ODDITIES = (msgspec.MsgspecError, NotImplementedError, RuntimeError, OverflowError, SyntaxError)


def write(path: PathLike, manifest: object, arrays: dict[str, Array]) -> None:
    text = msgspec.json.encode(manifest, enc_hook=lambda number: number.item())  # NumPy's scalars.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a fixed date. The clock would tell how long the run took.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
            # A model's shares hardly compress.
            method = zipfile.ZIP_STORED if array.dtype == np.float32 else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), buffer.getvalue(), method, 1)


@about_file
def read(path: PathLike, loader: Callable[[PathLike, zipfile.ZipFile], Any]) -> Any:
    check_process()
    try:
        file = Path(path).open("rb")  # noqa: SIM115  (an error here is not damage)
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            return loader(path, archive)
    except TabveilError:
        raise
    except (*_DAMAGE, *_ODDITIES, AttributeError, OSError):
        raise InputError(
            f"{path} is damaged, truncated or not a saved release. Copy it again from where "
            "`--save` wrote it."
        ) from None


def read_manifest(path: PathLike, archive: zipfile.ZipFile) -> Any:
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_BYTES or archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise InputError(f"{path} is too large to be a saved release. Check where it came from.")
    return msgspec.json.decode(_member(archive, _MANIFEST))


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than its stated size is unpacked, whatever the stream holds."""
    info = archive.getinfo(name)
    require(info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))
    with archive.open(info) as member:
        return member.read(info.file_size + 1)


def read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """NumPy's own loader would first allocate whatever shape the header claims."""
    raw = _member(archive, name)
    stream = io.BytesIO(raw)
    require(np.lib.format.read_magic(stream) == (1, 0))
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    require(dtype.kind in "iuf" and not fortran)
    array = np.frombuffer(raw, dtype, offset=stream.tell()).reshape(shape).copy()
    require(bool(np.isfinite(array).all()))
    return array
