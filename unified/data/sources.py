"""Data sets, as functions from indices to a batch."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from unified.core.convert import SMALL_BYTES, aligned_empty, from_host
from unified.core.dtypes import KINDS
from unified.core.errors import DTypeError, ShapeError
from unified.core.spec import spec_of
from unified.core.tensor import Tensor
from unified.data.collate import collate

Indices: TypeAlias = NDArray[np.int64]
Collate: TypeAlias = Callable[[list[Any]], Any]


class Source:
    """Indexable, as the data set was; called with indices, it gives a batch."""

    row_bytes: int | None = None  # known only for arrays, where no code of the user's runs

    def __call__(self, indices: Indices) -> Any:
        raise NotImplementedError

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError


def source_of(data: Any, collate_fn: Collate | None = None) -> Source:
    if hasattr(data, "iloc"):  # pandas indexes by label, and a table by column
        data = data.to_numpy() if data.ndim == 1 else {name: data[name] for name in data.columns}
    if isinstance(data, Tensor):
        data = data.numpy()
    if isinstance(data, tuple | Mapping):
        source: Source = Columns(data)
    elif hasattr(data, "__dlpack__") and data.ndim and np.asarray(data).dtype.kind in "biufcV":
        source = Rows(np.asarray(data))
    else:
        return Samples(data, collate_fn or collate)
    return Samples(source, collate_fn) if collate_fn else source


class Samples(Source):
    """Anything with `len` and indexing, read one sample at a time."""

    def __init__(self, data: Any, collate_fn: Collate = collate) -> None:
        try:
            _ = len(data), data.__getitem__
        except (TypeError, AttributeError):
            raise DTypeError(
                f"a data set needs len() and indexing, which this {type(data).__name__} lacks"
            ) from None
        self._data, self._collate = data, collate_fn

    def __call__(self, indices: Indices) -> Any:
        samples = []
        try:
            for index in indices.tolist():
                samples.append(self._data[index])
        except Exception as error:
            error.add_note(f"while loading sample {index}")
            raise
        return self._collate(samples)

    def __getitem__(self, index: int) -> Any:
        return self._data[index]

    def __len__(self) -> int:
        return len(self._data)


class Rows(Source):
    """An array, which is not copied, so it may be a memory map."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array, self._row = array, array.shape[1:]
        self.row_bytes = self._row_bytes = array[:1].nbytes
        # `take` is the quickest, but would first copy the whole of an array with gaps.
        self._dense = array.flags.c_contiguous and array.dtype in KINDS

    def __call__(self, indices: Indices) -> Tensor:
        if not self._dense:
            return from_host(self._array[indices])
        spec = spec_of((len(indices), *self._row), self._array.dtype)
        if len(indices) * self._row_bytes <= SMALL_BYTES:
            return Tensor(spec, self._array.take(indices, 0))
        # The loader has checked the indices; to raise, NumPy would write to a buffer first.
        return Tensor(spec, self._array.take(indices, 0, aligned_empty(spec), "wrap"))

    def __getitem__(self, index: int) -> Any:
        return self._array[index]

    def __len__(self) -> int:
        return len(self._array)


class Columns(Source):
    """A tuple or dict of data sets of one length."""

    def __init__(self, data: tuple[Any, ...] | Mapping[Any, Any]) -> None:
        self._keys = list(data) if isinstance(data, Mapping) else None
        self._tuple = getattr(type(data), "_make", tuple)
        self._columns = list(map(source_of, data.values() if isinstance(data, Mapping) else data))
        widths = [x.row_bytes for x in self._columns if x.row_bytes is not None]
        self.row_bytes = sum(widths) if len(widths) == len(self._columns) else None

    def __call__(self, indices: Indices) -> Any:
        return self._arranged([column(indices) for column in self._columns])

    def __getitem__(self, index: int) -> Any:
        return self._arranged([column[index] for column in self._columns])

    def __len__(self) -> int:
        sizes = [len(column) for column in self._columns]
        if len(set(sizes)) != 1:
            raise ShapeError(
                f"a tuple or dict holds columns of one length, but these have {sizes[:20]}; "
                "give samples as a list"
            )
        return sizes[0]

    def _arranged(self, values: list[Any]) -> Any:
        if self._keys is None:
            return self._tuple(values)
        return dict(zip(self._keys, values, strict=True))
