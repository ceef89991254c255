"""An .npz file of arrays: written whole or not at all, and read without trusting it."""

import io
import math
import os
import secrets
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._types import Array

File = str | os.PathLike[str] | BinaryIO


def write_arrays(file: File, arrays: dict[str, Any]) -> None:
    """Write the arrays as an uncompressed .npz file.

    A path is replaced whole or not at all. A file object is written from its current position.
    """
    if not isinstance(file, str | os.PathLike):
        np.savez(file, **arrays)
        return
    target = Path(file).resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as opened:
            np.savez(opened, **arrays)
            opened.flush()
            os.fsync(opened.fileno())
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        # Name the caller's path, not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(file)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def read_arrays(file: BinaryIO) -> dict[str, Array]:
    """Return the arrays of an .npz file, by name.

    Unlike `np.load`, this never allocates more than the file holds, and checks every checksum.
    """
    file = file if file.seekable() else io.BytesIO(file.read())
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it is compressed")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("it declares more data than it holds")
        return {
            member.filename.removesuffix(".npy"): _parse_npy(archive.read(member))
            for member in members
        }


def _parse_npy(content: bytes) -> Array:
    """Return the array in the bytes of an .npy file, after checking the size that it declares."""
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError("an array has an unknown layout")
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    declared_bytes = math.prod(shape) * dtype.itemsize
    if not dtype.itemsize or declared_bytes != len(content) - stream.tell():
        raise ValueError("an array is not of the size that it declares")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)
