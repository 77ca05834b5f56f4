"""`un.save` and `un.load`."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn, cast

import jax
import numpy as np

from unified.core.convert import as_tensor
from unified.core.errors import ArgumentError, DTypeError, Error, listed
from unified.core.tensor import Tensor
from unified.io.errors import MissingNameError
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


class Loaded(dict[str, Tensor]):
    """A plain dict, but for the error that PyTorch's `load(path)["model"]` gets."""

    def __missing__(self, name: Any) -> NoReturn:
        if inner := [key for key in self if str(key).startswith(f"{name}.")]:
            raise MissingNameError(
                f"un.load gives a flat dict, with names such as {inner[0]!r}; to fill an object "
                f"from those under {name!r}, use un.restore(path, {{{name!r}: it}}, strict=False)"
            )
        raise MissingNameError(
            f"no tensor is named {name!r}, only [{listed(map(str, self))}]; strings and lists are "
            "read by un.restore"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


jax.tree_util.register_pytree_node(
    cast(Any, Loaded),  # it comes back as a plain dict
    lambda x: ([x[name] for name in sorted(x)], tuple(sorted(x))),
    lambda names, values: dict(zip(names, values, strict=True)),
)


def load(path: PathLike) -> dict[str, Tensor]:
    """All the tensors of a safetensors file, by name."""
    return Loaded(sorted(read_tensors(path)[0].items()))
