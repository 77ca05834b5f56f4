"""Batches of sequences that differ in length."""

from collections.abc import Iterable

import numpy as np

from unified.core.context import RootContext
from unified.core.convert import TensorLike, as_tensor, from_host, holds_tensor
from unified.core.dtypes import FLOAT, promote
from unified.core.errors import ArgumentError, ShapeError
from unified.core.sizes import as_count
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.creation import astype, full
from unified.ops.shape import concat, stack


def pad_sequence(
    sequences: Iterable[TensorLike],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
    *,
    length: int | None = None,
    multiple_of: int = 1,
) -> Tensor:
    """Sequences of shape (time, ...) as one tensor of (time, batch, ...), or (batch, time, ...).

    They are padded to `length`, by default the longest one's, rounded up to a multiple of
    `multiple_of`. Each new shape of batch is compiled, so give one of the two.
    """
    if padding_side not in ("left", "right"):
        raise ArgumentError(f'padding_side is "left" or "right", not {padding_side!r}')
    given = list(sequences)
    tensors = [as_tensor(x) for x in given]
    if not tensors or any(not x.shape or x.shape[1:] != tensors[0].shape[1:] for x in tensors):
        raise ShapeError(
            "pad_sequence needs one or more sequences that differ only in their first axis, got "
            f"the shapes {list(dict.fromkeys(x.shape for x in tensors))}"
        )
    length = _padded_length(max(map(len, tensors)), length, multiple_of)
    # An empty list has no dtype of its own.
    dtype = promote(*dict.fromkeys(x.dtype for x in [x for x in tensors if len(x)] or tensors))
    padding = from_host(padding_value, dtype)
    if padding.spec.kind < FLOAT and padding.on_host() != padding_value:
        raise ArgumentError(f"sequences of {dtype} cannot be padded with {padding_value}")
    rest, on_left = tensors[0].shape[1:], padding_side == "left"
    is_data = isinstance(current.context, RootContext) or not any(holds_tensor([x]) for x in given)
    if is_data and all(x.buffer is not None and not x.place for x in tensors):
        # On the host, since each new mix of lengths would compile.
        batch = np.full((len(tensors), length, *rest), padding.on_host())
        for row, x in zip(batch, tensors, strict=True):
            row[slice(length - len(x), None) if on_left else slice(len(x))] = x.on_host()
        return from_host(batch if batch_first else batch.swapaxes(0, 1), dtype)
    pairs = [[astype(x, dtype), full((length - len(x), *rest), padding, dtype)] for x in tensors]
    return stack([concat(x[::-1] if on_left else x) for x in pairs], 0 if batch_first else 1)


def _padded_length(longest: int, length: int | None, multiple_of: int) -> int:
    length = longest if length is None else as_count(length, "length")
    if length < longest:
        raise ShapeError(
            f"a sequence of {longest} does not fit length={length}; cut it first, as x[:{length}]"
        )
    if not as_count(multiple_of, "multiple_of"):
        raise ArgumentError("multiple_of must be at least 1")
    return length + -length % multiple_of
