"""`un.save` and `un.load`."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from unified.core.convert import as_tensor
from unified.core.errors import ArgumentError, DTypeError, Error
from unified.core.tensor import Tensor
from unified.io.state import is_plain, leaves_of
from unified.io.storage import PathLike, locate
from unified.io.tensor_file import read_tensors, write_tensors

VALUES = "unified.values"  # the metadata entry with what is no tensor: strings, None, plain lists


def save(path: PathLike, state: Any, metadata: Mapping[str, str] | None = None) -> None:
    """Write `state` as a safetensors file, at a local path or an fsspec URL, atomically.

    `state` is any nest of modules, optimizers, loaders, generators, tensors, numbers and strings.
    """
    locate(path)  # so that arguments in torch.save's order get the right error
    metadata = dict(metadata or {})
    if not all(isinstance(x, str) for item in metadata.items() for x in item):
        raise DTypeError("metadata maps strings to strings; put anything else in the state")
    if VALUES in metadata:
        raise ArgumentError(f"the metadata entry {VALUES!r} is the format's own; rename yours")
    tensors, values = {}, {}
    for name, leaf in leaves_of(state).items():
        if isinstance(leaf, float | complex):
            leaf = np.array(leaf)  # with all its digits
        if is_plain(leaf) and not (isinstance(leaf, int) and abs(leaf) < 2**63):
            values[name] = leaf
            continue
        try:
            tensors[name] = as_tensor(leaf)
        except Error as error:
            raise type(error)(f"{name}: {error.args[0]}") from None
    if values:
        metadata[VALUES] = json.dumps(values)
    write_tensors(path, tensors, metadata)


def load(path: PathLike) -> dict[str, Tensor]:
    """All the tensors of a safetensors file, by name."""
    return dict(sorted(read_tensors(path)[0].items()))
