"""The model file: a zip of numpy arrays, one of which holds a JSON header. No pickle."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = "csea model"
VERSION = 1

Arrays = Mapping[str, Any]


class ModelError(ValueError):
    """A model cannot be trained, read or applied. The message gives the cause and the cure."""


def content_id(header: Mapping[str, Any], arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:12]


def write(path: Path, header: Mapping[str, Any], arrays: Arrays) -> None:
    envelope = {"format": FORMAT, "version": VERSION, "id": content_id(header, arrays)}
    with path.open("wb") as file:
        np.savez_compressed(file, header=json.dumps(envelope | dict(header)).encode(), **arrays)


def read(path: Path) -> tuple[dict[str, Any], Arrays]:
    damaged = ModelError("not a model file, or a damaged one. Copy it again, or train it anew")
    with path.open("rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            header = json.loads(arrays.pop("header").item())
            kind, version, stated_id = (header.pop(key) for key in ("format", "version", "id"))
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            LookupError,
            AttributeError,
            TypeError,
            ValueError,
        ) as error:
            raise damaged from error
    if kind == FORMAT and version != VERSION:
        raise ModelError(
            f"the model has format version {version}, and this release reads version {VERSION}. "
            "Upgrade, or train it anew"
        )
    # The compiled loops trust their indices, so nothing altered may reach them.
    if kind != FORMAT or stated_id != content_id(header, arrays):
        raise damaged
    return header, arrays
