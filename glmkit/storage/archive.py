"""A zip of one JSON manifest and the .npy arrays that it points to."""

import errno
import io
import json
import math
import os
import secrets
import shutil
import stat
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from glmkit.errors import InputTypeError, SavedFitError

FORMAT = "glmkit"
VERSION = 3  # the newest; a file has the lowest that can hold its fit
MANIFEST = "manifest.json"
_TYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}
# A file is written uncompressed. One that was zipped again may unpack to this many times its size.
_MOST_GROWTH = 200
# What zipfile and json raise on bytes that they cannot read.
_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError),
    *(KeyError, RuntimeError, TypeError, ValueError),
)


def checked_place(path: Any, action: Literal["read", "write"]) -> Path | IO[bytes]:
    """A path, or a file object that is open for bytes."""
    if isinstance(path, str | os.PathLike):
        return Path(path).expanduser()
    if not hasattr(path, action):
        hint = " Wrap a saved fit's bytes in io.BytesIO." * isinstance(path, bytes)
        raise InputTypeError(
            f"path must be a string, a Path or a binary file, not a {type(path).__name__}.{hint}"
        )
    with suppress(TypeError, io.UnsupportedOperation):
        if not isinstance(path.read(0) if action == "read" else path.write(b""), str):
            return path
    raise InputTypeError(
        f'The file is not open to {action} bytes. Open it with mode "{action[0]}b", '
        "or use io.BytesIO."
    )


def damaged(problem: object) -> SavedFitError:
    return SavedFitError(f"The saved fit is damaged: {str(problem).rstrip('.')}.")


def write(place: Path | IO[bytes], facts: Mapping[str, Any]) -> None:
    arrays: dict[str, np.ndarray] = {}
    manifest = _packed({"format": FORMAT, "version": _version(facts), **facts}, arrays)
    if isinstance(place, Path):
        _replace(place, manifest, arrays)
        return
    # A zip written in place would differ with the stream's position, and with whether it can seek.
    whole = io.BytesIO()
    _write_zip(whole, manifest, arrays)
    whole.seek(0)
    shutil.copyfileobj(whole, place)
    if hasattr(place, "flush"):  # The file may be read by its name while it is still open.
        place.flush()


def _version(value: Any) -> int:
    """A form that came after version 1 says so under the key `since`."""
    if isinstance(value, Mapping):
        return max(value.get("since", 1), _version(list(value.values())))
    return max(map(_version, value), default=1) if isinstance(value, list) else 1


def _replace(path: Path, manifest: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """Replace the file in one step, or leave it as it was."""
    old, target = _replaceable(path), path.resolve()
    temporary = target.with_name(f".glmkit-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if old:
                _inherit_access(temporary, old)
            _write_zip(file, manifest, arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        error.filename = str(path)  # the user never named the temporary file
        raise
    finally:
        if temporary.exists():
            temporary.unlink()


def _replaceable(path: Path) -> os.stat_result | None:
    """The status of the file that is there, if any. Renaming over it would ask only its folder."""
    try:
        old = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(old.st_mode):
        raise SavedFitError(f"{path} is a folder or a device. Give the name of a file.")
    # The system lets root write to anything, so the mode is asked too.
    if not old.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    os.close(os.open(path, os.O_WRONLY))
    return old


def _inherit_access(path: Path, old: os.stat_result) -> None:
    if hasattr(os, "chown"):
        # A member of the group may keep that, though only root may keep another's ownership.
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    path.chmod(stat.S_IMODE(old.st_mode))


def _write_zip(file: IO[bytes], manifest: Any, arrays: Mapping[str, np.ndarray]) -> None:
    # A bare ZipInfo has a fixed date, so the same fit gives the same bytes.
    with zipfile.ZipFile(file, "w") as archive:
        text = json.dumps(manifest, allow_nan=False, separators=(",", ":"))
        archive.writestr(zipfile.ZipInfo(MANIFEST), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=array.nbytes > 2**30) as npy:
                np.lib.format.write_array(npy, array, version=(1, 0), allow_pickle=False)


def _packed(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """As strict JSON, with each array moved to `arrays`."""
    if isinstance(value, np.ndarray):
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value.astype(_TYPES[value.dtype.kind], copy=False)
        return {"$array": name}
    if isinstance(value, Mapping):
        return {key: _packed(entry, arrays) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_packed(entry, arrays) for entry in value]
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else {"$number": repr(float(value))}
    return value.item() if isinstance(value, np.generic) else value


def read(place: Path | IO[bytes]) -> dict[str, Any]:
    """The manifest, with its arrays in their places."""
    if isinstance(place, Path):
        with place.open("rb") as file:
            return _read_file(file, str(place))
    if not (content := place.read()):
        raise SavedFitError(
            "The file has nothing left to read. If the fit was just saved to it, call seek(0)."
        )
    return _read_file(io.BytesIO(content), "The file")


def _read_file(file: IO[bytes], path: str) -> dict[str, Any]:
    starts_as_ours = MANIFEST.encode() in file.read(64)
    try:
        size = file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            return _read_zip(archive, path, size)
    except SavedFitError:
        raise
    except _UNREADABLE as error:
        if not starts_as_ours:
            raise _foreign(path) from error
        raise damaged(f"{path} is cut short or corrupted ({error})") from error


def _foreign(path: str) -> SavedFitError:
    return SavedFitError(f"{path} is not a fit saved by glmkit, or is too damaged to tell.")


def _read_zip(archive: zipfile.ZipFile, path: str, size: int) -> dict[str, Any]:
    members = archive.infolist()
    methods = {member.compress_type for member in members}
    if MANIFEST not in archive.namelist() or methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise _foreign(path)
    declared = sum(member.file_size for member in members)
    if declared > _MOST_GROWTH * size or any(m.compress_size > size for m in members):
        raise damaged(f"{path} has {size:,} bytes, but claims to hold far more")
    manifest = json.loads(_bytes(archive, MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _foreign(path)
    version = manifest.get("version")
    if type(version) is not int or version < 1:
        raise damaged(f"its format version is {version!r}")
    if version > VERSION:
        raise SavedFitError(
            f"{path} has format version {version}, from a newer glmkit; this one reads up to "
            f"version {VERSION}. Upgrade glmkit to load it."
        )
    return _unpacked(manifest, archive, set())


def _bytes(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def _unpacked(value: Any, archive: zipfile.ZipFile, seen: set[str]) -> Any:
    if isinstance(value, list):
        return [_unpacked(entry, archive, seen) for entry in value]
    if not isinstance(value, dict):
        return value
    if "$number" in value:
        return float(value["$number"])
    if "$array" in value:
        if (name := value["$array"]) in seen:
            raise damaged(f"{name} is used twice")
        seen.add(name)
        return _array(_bytes(archive, name), name)
    return {key: _unpacked(entry, archive, seen) for key, entry in value.items()}


def _array(content: bytes, name: str) -> np.ndarray:
    """The header is checked first, since NumPy allocates whatever it declares."""
    stream = io.BytesIO(content)
    try:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    except Exception as error:  # NumPy lets its tokeniser's own errors through
        raise damaged(f"{name} is not an array") from error
    if dtype.str not in _TYPES.values():
        raise damaged(f"{name} holds {dtype}, not numbers")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise damaged(f"{name} claims the shape {shape}, but has {len(content):,} bytes")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)
