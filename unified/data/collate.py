"""From a list of samples to a batch."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unified.core.convert import aligned_empty, default_for, from_host
from unified.core.dtypes import FLOAT, KINDS, NUMBER_KINDS, as_dtype
from unified.core.errors import ShapeError
from unified.core.spec import spec_of
from unified.core.tensor import Tensor


def collate(samples: Sequence[Any]) -> Any:
    """Stacks numbers and arrays into tensors, inside tuples, lists, dicts and dataclasses.

    Anything else, such as strings, is gathered in a list.
    """
    return _collate(samples, "sample")


def _collate(samples: Sequence[Any], where: str) -> Any:
    if not len(samples):
        raise ShapeError("an empty batch has no shape; pass a collate_fn, or give columns")
    first = samples[0]
    if type(first) in NUMBER_KINDS:
        array = _array(samples, where)
        kind = KINDS.get(array.dtype, 0)
        return from_host(array, default_for(kind) if kind >= FLOAT else None)
    if isinstance(first, str | bytes):
        return list(samples)
    if isinstance(first, numbers.Number | np.bool_):
        return from_host(_array(samples, where))
    if hasattr(first, "__array__") or hasattr(first, "__array_interface__"):
        return _stacked([np.asarray(x) for x in samples], where)
    if isinstance(first, Mapping):
        _agree([sorted(map(str, x)) if isinstance(x, Mapping) else x for x in samples], where)
        return {key: _collate([x[key] for x in samples], f"{where}[{key!r}]") for key in first}
    if isinstance(first, tuple | list):
        _agree([len(x) if isinstance(x, tuple | list) else x for x in samples], f"len({where})")
        if type(first) is list and _holds_numbers(first):  # such as token ids
            return from_host(list(samples))
        fields = [_collate(x, f"{where}[{i}]") for i, x in enumerate(zip(*samples, strict=True))]
        return getattr(first, "_make", type(first))(fields)
    if dataclasses.is_dataclass(first) and not isinstance(first, type):
        batch = object.__new__(type(first))  # __post_init__ is written for one sample
        for field in dataclasses.fields(first):
            values = [getattr(x, field.name) for x in samples]
            object.__setattr__(batch, field.name, _collate(values, f"{where}.{field.name}"))
        return batch
    return list(samples)


def _holds_numbers(items: list[Any]) -> bool:
    return all(type(x) in NUMBER_KINDS or (type(x) is list and _holds_numbers(x)) for x in items)


def _array(samples: Sequence[Any], where: str) -> NDArray[Any]:
    try:
        return np.array(samples)
    except ValueError:
        raise ShapeError(f"{where} is a number in only some samples of a batch") from None


def _stacked(arrays: list[NDArray[Any]], where: str) -> Any:
    dtype = np.result_type(*{x.dtype for x in arrays})
    if dtype.kind in "OSUTMm":
        return arrays
    _agree([x.shape for x in arrays], f"the shape of {where}")
    spec = spec_of((len(arrays), *arrays[0].shape), as_dtype(dtype))
    batch = aligned_empty(spec)
    for position, array in enumerate(arrays):
        batch[position] = array
    return Tensor(spec, batch)


def _agree(values: list[Any], what: str) -> None:
    for value in values:
        if type(value) is not type(values[0]) or value != values[0]:
            raise ShapeError(
                f"{what} is {values[0]} and also {value} within one batch; pad the samples, or "
                "pass a collate_fn"
            )
