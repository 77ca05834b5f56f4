"""Safetensors files, with a format version and a checksum for each tensor.

The safetensors library writes them. It reads only local files, and into memory that XLA would
have to copy, so `TensorFile` follows the header itself.
"""

import gc
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from unified.core import dtypes
from unified.core.context import PYTHON_EFFECT
from unified.core.convert import TensorLike, aligned_empty, as_tensor, to_device_memory
from unified.core.errors import ArgumentError, listed
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.io.errors import FormatError, SaveError
from unified.io.shapes import checked_spec
from unified.io.storage import PathLike, open_to_read, replacing

VERSION = 1

_OURS = "unified"  # the metadata entry that holds the version and the checksums
_MAX_HEADER_BYTES = 100_000_000  # the limit of the format
_BLOCK_BYTES = 512 << 10  # still in the processor's cache when its checksum is taken
_THREADS = min(4, os.cpu_count() or 1)
_DTYPES = {
    "BOOL": dtypes.bool_,
    "BF16": dtypes.bfloat16,
    "C64": dtypes.complex64,
    **{f"F{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}


def write_tensors(
    path: PathLike, tensors: Mapping[str, TensorLike], metadata: Mapping[str, str] | None = None
) -> None:
    """Write the file atomically: a reader finds the old one or the new one, whole."""
    current.context.notify(PYTHON_EFFECT, "writes a file")
    if "__metadata__" in tensors:
        raise ArgumentError("safetensors keeps the name '__metadata__' for itself; rename it")
    if _OURS in (metadata or {}):
        raise ArgumentError(f"the metadata entry {_OURS!r} is the format's own; rename yours")
    arrays = {name: np.require(as_tensor(x)._view(), None, "C") for name, x in tensors.items()}
    pairs = [name for name, array in arrays.items() if array.dtype == dtypes.complex128]
    for name in pairs:  # the format has no such dtype
        arrays[name] = arrays[name][..., None].view(dtypes.float64)
    checksums = _in_threads(lambda name: zlib.crc32(_bytes_of(arrays[name])), arrays)
    ours = {"version": VERSION, "crc32": checksums, "complex128": pairs}
    ours["metadata_crc32"] = {key: _checksum(text) for key, text in (metadata or {}).items()}
    # Hugging Face's loaders want to be told that the layouts are PyTorch's.
    metadata = {"format": "pt", **(metadata or {}), _OURS: json.dumps(ours)}
    try:
        with replacing(path) as scratch:
            safetensors.numpy.save_file(arrays, scratch, metadata)
    except (OSError, safetensors.SafetensorError) as cause:
        error = SaveError(f"could not save {path}, which is left as it was: {cause}")
        code = re.search(r"os error (\d+)", str(cause))
        error.errno = int(code[1]) if code else getattr(cause, "errno", None)
        raise error from cause


def read_tensors(path: PathLike) -> tuple[dict[str, Tensor], dict[str, str]]:
    """All the tensors of a file, and its metadata."""
    with TensorFile(path) as file:
        return file.read(file.specs), file.metadata


class _Span(NamedTuple):
    start: int
    stop: int


class TensorFile:
    """An open file whose header has been checked. `specs` and `metadata` cost no further read."""

    specs: dict[str, TensorSpec]  # in the order of the file
    metadata: dict[str, str]

    def __init__(self, path: PathLike, local_copy: bool = False) -> None:
        current.context.notify(PYTHON_EFFECT, "reads a file")
        self.path, self._file = path, open_to_read(path, local_copy)
        self._is_local = isinstance(self._file, io.BufferedReader) and hasattr(os, "preadv")
        try:
            self._read_header()
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def _read_header(self) -> None:
        size = self._file.seek(0, os.SEEK_END)
        self._file.seek(0)
        length = int.from_bytes(prefix := self._file.read(8), "little")
        if prefix.startswith(b"PK\x03\x04"):
            raise FormatError(
                f"{self.path} is a zip archive, as torch.save writes, and pickles are never "
                "opened; save it again with safetensors.torch.save_file"
            )
        if length > min(size - 8, _MAX_HEADER_BYTES):
            raise FormatError(f"{self.path} is not a safetensors file, or is cut within its header")
        try:
            self._parse(json.loads(self._file.read(length)), 8 + length)
        except FormatError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise FormatError(f"{self.path} has a corrupt header: {error!r}") from None
        if cut := [name for name, span in self._spans.items() if span.stop > size]:
            raise FormatError(f"{self.path} is cut at {size} bytes, and lacks {listed(cut)}")
        if extra := size - max((span.stop for span in self._spans.values()), default=8 + length):
            raise FormatError(f"{self.path} is corrupt: {extra} bytes follow its last tensor")

    def _parse(self, header: Any, data_start: int) -> None:
        self.metadata = dict(header.pop("__metadata__", None) or {})
        ours = json.loads(self.metadata.pop(_OURS, '{"version": 1, "complex128": []}'))
        if ours["version"] != VERSION:
            raise FormatError(
                f"{self.path} has format version {ours['version']}, and this release reads "
                f"version {VERSION}; upgrade unified"
            )
        for key, checksum in ours.get("metadata_crc32", {}).items():
            if _checksum(self.metadata[key]) != checksum:
                raise FormatError(f"{self.path} is corrupt: the metadata {key!r} has changed")
        self._checksums = {name: ours["crc32"][name] for name in header} if "crc32" in ours else {}
        self.specs, self._spans, end = {}, {}, 0
        for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            if entry["dtype"] not in _DTYPES:
                raise FormatError(f"{self.path}: {name} has the unknown dtype {entry['dtype']}")
            shape, dtype = entry["shape"], _DTYPES[entry["dtype"]]
            if name in ours["complex128"]:
                shape, dtype = shape[:-1], dtypes.complex128
            spec = self.specs[name] = checked_spec(tuple(shape), dtype)
            if entry["data_offsets"] != [end, end + spec.nbytes]:
                raise FormatError(f"{self.path} is corrupt: {name} does not fit its byte range")
            self._spans[name] = _Span(data_start + end, data_start + end + spec.nbytes)
            end += spec.nbytes

    def read(self, names: Iterable[str], verified: bool = False) -> dict[str, Tensor]:
        """These tensors. Their checksums are tested, unless `verify` has done that."""
        gc.collect(0)  # JAX lets go of the host memory of dead arrays at a collection
        arrays = {name: aligned_empty(self.specs[name]) for name in names}
        self._scan(arrays, lambda name: _bytes_of(arrays[name]), check=not verified)
        return {name: Tensor(self.specs[name], to_device_memory(x)) for name, x in arrays.items()}

    def verify(self, names: Iterable[str]) -> None:
        """Test the checksums, holding only a block at a time."""
        self._scan(filter(self._checksums.__contains__, names), lambda name: None, check=True)

    def same(self, first: str, second: str) -> bool:
        """Whether two tensors have the same bits."""
        if self._checksums:
            marks = {(self.specs[name], self._checksums[name]) for name in (first, second)}
            return len(marks) == 1
        x, y = (np.asarray(x.buffer) for x in self.read((first, second)).values())
        return x.dtype == y.dtype and np.array_equal(_bytes_of(x), _bytes_of(y))

    def _scan(self, names: Iterable[str], memory_for: Callable[[str], Any], check: bool) -> None:
        def is_whole(name: str) -> bool:
            (start, stop), memory, checksum = self._spans[name], memory_for(name), 0
            expected = self._checksums.get(name) if check else None
            spare = np.empty(min(_BLOCK_BYTES, stop - start) if memory is None else 0, np.uint8)
            for offset in range(0, stop - start, _BLOCK_BYTES):
                block = (spare if memory is None else memory[offset:])[:_BLOCK_BYTES]
                block = block[: stop - start - offset]
                if self._read_into(block, start + offset) != block.size:
                    return False
                if expected is not None:
                    checksum = zlib.crc32(block.data, checksum)
            return expected in (None, checksum)

        # In the file's order, or the few blocks that a remote file caches are fetched again.
        names = sorted(names, key=self._spans.__getitem__)
        whole = _in_threads(is_whole, names) if self._is_local else {x: is_whole(x) for x in names}
        if damaged := [name for name in names if not whole[name]]:
            raise FormatError(f"{self.path} is corrupt: the data of {listed(damaged)} has changed")

    def _read_into(self, block: Any, position: int) -> int:
        if self._is_local:
            return os.preadv(self._file.fileno(), [block], position)  # threads need not take turns
        self._file.seek(position)
        return self._file.readinto(block)  # type: ignore[attr-defined]


def _in_threads(function: Callable[[str], Any], names: Iterable[str]) -> dict[str, Any]:
    """Reads and checksums release the GIL."""
    names = list(names)
    if len(names) < 2:
        return {name: function(name) for name in names}
    with ThreadPoolExecutor(_THREADS) as pool:
        return dict(zip(names, pool.map(function, names), strict=True))


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def _bytes_of(array: NDArray[Any]) -> Any:
    return array.reshape(-1).view(np.uint8)
