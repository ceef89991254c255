"""An .npz file of arrays: written whole or not at all, and read without trusting it."""

import io
import math
import os
import secrets
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._types import Array


def write_arrays(path: str | os.PathLike[str], arrays: dict[str, Any]) -> None:
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def read_arrays(file: BinaryIO) -> dict[str, Array]:
    """Unlike `np.load`, never allocates more than the file holds, and checks every checksum."""
    size = os.fstat(file.fileno()).st_size
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it is compressed")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("it declares more data than it holds")
        return {
            member.filename.removesuffix(".npy"): _parse(archive.read(member)) for member in members
        }


def _parse(content: bytes) -> Array:
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError("an array has an unknown layout")
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if not dtype.itemsize or math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError("an array is not of the size that it declares")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)
