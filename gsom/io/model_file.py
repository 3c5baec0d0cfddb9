"""The model file: safetensors for arrays, and versioned JSON metadata for the tree that holds them."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from gsom.atomic import PathLike, replacing
from gsom.errors import ModelFileError

FORMAT_VERSION = 2
_CALENDAR: dict[str, Any] = {"datetime": datetime, "date": date, "time": time}
_DAMAGE = (
    SafetensorError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


def write_model(path: PathLike, tree: Mapping[str, Any]) -> None:
    """Save a tree of dicts, lists, tuples, plain values, arrays and tensors. Tensors come back as arrays."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_encode(tree, arrays))
    metadata = {"gsom_format": str(FORMAT_VERSION), "model": text, "sha256": _digest(text, arrays)}
    content = save(arrays, metadata)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def read_model(path: PathLike) -> dict[str, Any]:
    """The tree that `write_model` saved. Nothing in the file is ever run."""
    Path(path).open("rb").close()  # a missing or unreadable file gets the system's own error
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _require_known_version(path, metadata.get("gsom_format", ""))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(metadata["model"], arrays) != metadata["sha256"]:
            raise ModelFileError(f"{path} is damaged: its checksum does not match its contents")
        return dict(_decode(json.loads(metadata["model"]), arrays))
    except ModelFileError:
        raise
    except _DAMAGE as error:
        raise ModelFileError(f"{path} is damaged or is not a gsom model: {error}") from error


def digest(value: Any) -> str:
    """A checksum of anything that a model file can hold."""
    arrays: dict[str, np.ndarray] = {}
    return _digest(json.dumps(_encode(value, arrays)), arrays)


def _require_known_version(path: PathLike, version: str) -> None:
    if not version.isdecimal():
        raise ModelFileError(f"{path} is not a gsom model: it has no format version")
    if int(version) > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, newer than this gsom reads ({FORMAT_VERSION}); upgrade"
        )


def _digest(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Every JSON object is a one-key tag, so that no key of the user's can pass for one."""
    import torch  # reading a file needs none

    if isinstance(value, torch.Tensor):
        value = value.numpy(force=True)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return {"texts" if value.dtype.kind == "U" else "objects": _encode(value.tolist(), arrays)}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "MmS":
        plain = (
            np.asarray(value).astype(np.int64)
            if value.dtype.kind != "S"
            else np.char.decode(np.asarray(value), "latin-1")
        )
        return {"cast": [value.dtype.str, _encode(np.asarray(plain), arrays)]}
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = np.array(value, order="C")
        return {"array": name}
    if isinstance(value, Mapping):
        return {"dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_encode(item, arrays) for item in value]}
    if isinstance(value, Sequence | Set) and not isinstance(value, str | bytes):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, os.PathLike | torch.device):
        return str(value)
    for tag, kind in _CALENDAR.items():
        if isinstance(value, kind):
            return {tag: value.isoformat()}
    if isinstance(value, timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, str | int | float | None):
        raise ModelFileError(f"a model file cannot hold {value!r:.60}, a {type(value).__name__}")
    return value


def _decode(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match value:
        case {"array": name}:
            return arrays[name]
        case {"texts": items}:
            return np.array(items, dtype=str)
        case {"objects": items}:
            return np.array(_decode(items, arrays), dtype=object)
        case {"cast": [str(dtype), plain]} if np.dtype(dtype).kind in "MmS":
            array = _decode(plain, arrays)
            return (np.char.encode(array, "latin-1") if np.dtype(dtype).kind == "S" else array.astype(dtype))[
                ()
            ]
        case {"datetime": text} | {"date": text} | {"time": text}:
            return _CALENDAR[next(iter(value))].fromisoformat(text)
        case {"timedelta": parts}:
            return timedelta(*parts)
        case {"decimal": text}:
            return Decimal(text)
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"dict": pairs}:
            return {_decode(key, arrays): _decode(item, arrays) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_decode(item, arrays) for item in items)
        case list():
            return [_decode(item, arrays) for item in value]
    return value
