"""`.npz` files whose bytes depend on their arrays alone."""

import hashlib
import io
import zipfile
from collections.abc import Mapping

import numpy as np

Arrays = dict[str, np.ndarray]
_UNIX = 3


def to_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Unlike `np.savez`, record no key order, platform, memory layout or compressor."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in sorted(arrays.items()):
            member = zipfile.ZipInfo(f"{name}.npy")
            member.create_system = _UNIX
            content = io.BytesIO()
            np.save(content, np.asarray(array, order="C"), allow_pickle=False)
            archive.writestr(member, content.getvalue())
    return buffer.getvalue()


def from_bytes(content: bytes) -> Arrays:
    """Raise `ValueError` for anything but a whole `.npz` without pickles."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
            return dict(archive)
    except (zipfile.BadZipFile, EOFError, OSError) as error:
        raise ValueError(str(error)) from error


def is_lfs_pointer(content: bytes) -> bool:
    """What a clone without Git LFS has in the place of a file."""
    return content.startswith(b"version https://git-lfs")


def digest(arrays: Mapping[str, np.ndarray]) -> str:
    """A hash of the arrays' values, whichever program wrote them to disk."""
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        total.update(f"{name} {array.dtype.descr} {array.shape}".encode())
        total.update(array.tobytes())
    return total.hexdigest()
