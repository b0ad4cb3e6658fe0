"""Nested Python values and arrays in one safetensors file, with a checksum and no pickle."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from mlp_parity.common.files import write_atomically

# 2 says more of RealMLP's columns, 3 of its members, and 4 to 6 of its recipes. What an older one
# lacks has a default.
FORMAT_VERSION = 6
_READABLE = [str(version) for version in range(1, FORMAT_VERSION + 1)]
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class NotSaved:
    """Stands in for code, such as a custom loss, which only pickle could have stored."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, which is code and was not saved: set it again to train>"


def write_archive(path: str | os.PathLike[str], kind: str, content: Any) -> None:
    arrays: Arrays = {}
    text = json.dumps(_encode(content, arrays))
    metadata = {
        "format": f"mlp-parity {kind}",
        "format_version": str(FORMAT_VERSION),
        "content": text,
        "sha256": _checksum(text, arrays),
    }
    write_atomically(path, safetensors.numpy.save(arrays, metadata))


def read_archive(path: str | os.PathLike[str], kind: str) -> Any:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved {kind}: {error}") from error
    if metadata.get("format") != f"mlp-parity {kind}":
        raise ValueError(f"{path} is not a {kind} saved by mlp-parity.")
    if (version := metadata.get("format_version")) not in _READABLE:
        raise ValueError(
            f"{path} has format version {version}, newer than the version {FORMAT_VERSION} "
            "that this mlp-parity reads. Upgrade mlp-parity."
        )
    if metadata.get("sha256") != _checksum(metadata.get("content", ""), arrays):
        raise ValueError(f"{path} is damaged: its content does not match its checksum.")
    return _decode(json.loads(metadata["content"]), arrays)


def _checksum(text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _encode(value: Any, arrays: Arrays) -> Any:
    """Return `value` as JSON, in which each object has one key that names its type."""
    match value:
        case np.ndarray() if value.dtype.kind in "biuf":
            name = str(len(arrays))
            arrays[name] = np.asarray(value, order="C")
            return {"array": name}
        case np.ndarray():
            items = value if value.dtype == object else value.astype(str)
            return {"labels": [value.dtype.str, _encode(items.tolist(), arrays)]}
        case np.generic():
            return _encode(value.item(), arrays)
        case None | bool() | int() | float() | str():
            return value
        case list() | range():
            return [_encode(item, arrays) for item in value]
        case tuple():
            return {"tuple": _encode(list(value), arrays)}
        case dict():
            return {"dict": [_encode(list(item), arrays) for item in value.items()]}
        case np.random.RandomState():
            return {"random_state": _encode(value.get_state(), arrays)}
        case NotSaved():
            return {"not_saved": value.name}
    raise TypeError(f"Cannot save a {type(value).__name__} without pickle: {value!r}")


def _decode(value: Any, arrays: Arrays) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"array": name}:
            return arrays[name]
        case {"labels": [dtype, items]}:
            return np.array(_decode(items, arrays), dtype=dtype)
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": items}:
            return dict(_decode(items, arrays))
        case {"random_state": state}:
            stream = np.random.RandomState()
            stream.set_state(_decode(state, arrays))
            return stream
        case {"not_saved": name}:
            return NotSaved(name)
    return value


def storable(value: Any) -> Any:
    """Return `value` if an archive can hold it, and a `NotSaved` in its place otherwise."""
    try:
        _encode(value, {})
    except TypeError:
        return NotSaved(getattr(value, "__name__", type(value).__name__))
    return value
