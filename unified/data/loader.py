"""The loader: which samples make which batch, and how far the run has come."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from unified.core import devices, nest
from unified.core.context import PYTHON_EFFECT
from unified.core.convert import as_tensor
from unified.core.dtypes import KINDS
from unified.core.errors import ArgumentError, DTypeError, OutOfRangeError
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.data.sources import Collate, Indices, source_of
from unified.data.workers import Processes, Task, in_threads, make_batch
from unified.parallel.device import ParallelDevice
from unified.random import default_generator

_END: Any = object()
_WORTH_A_THREAD = 1 << 20  # bytes; a smaller batch is copied in less time than a hand-over takes


class Loader:
    """Batches of a data set. Each loop over it is one epoch.

    `data` is anything with `len` and indexing; a tuple or dict of arrays is columns. Without a
    `seed`, the order comes from `un.random`. `batch_sampler` gives each batch's indices itself.

    `num_workers` processes make batches ahead, `prefetch` each. With no workers, a thread does, if
    `prefetch` is given or the batches are large pieces of arrays.

    A `ParallelDevice` as `device` shards each batch; in a cluster, a process loads only its rows.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int | None = None,
        collate_fn: Collate | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        num_workers: int = 0,
        device: Any = None,
        prefetch: int | None = None,
    ) -> None:
        self.batch_size = _count("batch_size", batch_size, least=1)
        self.num_workers = _count("num_workers", num_workers)
        if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last):
            raise ArgumentError("a batch_sampler takes the place of batch_size, shuffle, drop_last")
        self.data, self.shuffle, self.drop_last = data, shuffle, drop_last
        self.batch_sampler = batch_sampler
        self.device = None if device is None else devices.device(device)
        # A collate_fn may pad to its longest sample, so then each process makes whole batches.
        self._by_process = isinstance(self.device, ParallelDevice) and collate_fn is None
        self._source = source_of(data, collate_fn)
        if (size := len(self._source)) < batch_size and drop_last:
            raise ArgumentError(f"drop_last leaves no batch of {batch_size} from {size} samples")
        if prefetch is None:
            large = (self._source.row_bytes or 0) * batch_size >= _WORTH_A_THREAD
            prefetch = 2 if num_workers or large else 0
        self.prefetch = _count("prefetch", prefetch, least=1 if num_workers else 0)
        if seed is None:  # arrays in their own order need none, and leave the stream alone
            needed = shuffle or self._source.row_bytes is None
            seed = int(default_generator.numpy().integers(2**63)) if needed else 0
        self.seed = _count("seed", seed)
        self._processes = Processes(self._source, self.num_workers)
        self.set_epoch(0)

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        if self.batch_sampler is not None:
            return len(self.batch_sampler)  # type: ignore[arg-type]
        whole, rest = divmod(len(self._source), self.batch_size)
        return whole + bool(rest and not self.drop_last)

    def set_epoch(self, epoch: int, position: int = 0) -> None:
        """Make the next loop start in this epoch, after `position` batches."""
        self._next = _count("epoch", epoch), _count("position", position)
        self.epoch, self.position = self._next

    def __iter__(self) -> Iterator[Any]:
        current.context.notify(PYTHON_EFFECT, "moves a loader on")
        epoch, position = self._next
        self._next = epoch + 1, 0
        chosen = self._sampled(epoch) if self.batch_sampler is not None else self._cut(epoch)
        chosen = itertools.islice(chosen, position, None)
        # One batch's indices ahead, to know the last: a run saved there resumes in the next epoch.
        chosen, lookahead = itertools.tee(chosen)
        upcoming = next(lookahead, _END)
        for batch in self._batches(chosen, epoch, position):
            current.context.cancellation.check()
            if self.device is not None:
                batch = self._moved(batch, len(upcoming))
            position, upcoming = position + 1, next(lookahead, _END)
            self.epoch, self.position = (epoch + 1, 0) if upcoming is _END else (epoch, position)
            yield batch

    def _rows(self, count: int) -> list[int] | None:
        device: Any = self.device
        return device.local_rows(count) if self._by_process else None

    def _moved(self, batch: Any, count: int) -> Any:
        device: Any = self.device

        def move(x: Tensor) -> Tensor:
            if self._rows(count) is not None:
                return device.from_local_rows(x, count)
            return device.shard(x) if isinstance(device, ParallelDevice) else x.to_device(device)

        leaves, structure = nest.flatten(batch)
        moved = [move(as_tensor(x)) if getattr(x, "dtype", None) in KINDS else x for x in leaves]
        return nest.unflatten(structure, moved)

    def _cut(self, epoch: int) -> Iterator[Indices]:
        size, step = len(self._source), self.batch_size
        order = np.arange(size)
        if self.shuffle:
            np.random.default_rng((self.seed, epoch)).shuffle(order)
        whole = size - size % step
        rest = [] if self.drop_last or whole == size else [order[whole:]]
        return itertools.chain(order[:whole].reshape(-1, step), rest)

    def _sampled(self, epoch: int) -> Iterator[Indices]:
        sampler: Any = self.batch_sampler
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        size = len(self._source)
        for batch in sampler:
            indices = np.array(batch)
            if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
                raise DTypeError(f"a batch_sampler gives lists of integers, not {batch!r:.100}")
            if (outside := indices[(indices < -size) | (indices >= size)]).size:
                raise OutOfRangeError(f"the batch_sampler gave {outside[0]} for {size} samples")
            yield indices.astype(np.int64, copy=False)

    def _batches(self, chosen: Iterator[Indices], epoch: int, start: int) -> Iterator[Any]:
        source, modes = self._source, current.modes()
        only_arrays = source.row_bytes is not None
        if only_arrays and not self.prefetch and not self._by_process:
            return map(source, chosen)

        def task(position: int, indices: Indices) -> Task:
            if (rows := self._rows(len(indices))) is None:
                return Task(indices, (self.seed, epoch, position), modes)
            return Task(indices[rows], (self.seed, epoch, position, rows[0]), modes)

        tasks = itertools.starmap(task, enumerate(chosen, start))
        if not self.prefetch:
            return (make_batch(source, task) for task in tasks)
        workers = max(self.num_workers, 1)
        if only_arrays or not self.num_workers:  # NumPy copies without the GIL
            return in_threads(source, tasks, workers, workers * self.prefetch)
        return self._processes.batches(tasks, workers * self.prefetch)

    def close(self) -> None:
        """Stop the workers. The next loop starts new ones, with the data set as it is then."""
        self._processes.close()

    def state_dict(self) -> dict[str, int]:
        """The seed, and how many epochs and batches have been handed out."""
        place = {"seed": self.seed, "epoch": self.epoch, "position": self.position}
        return place | {"size": len(self._source), "batch_size": self.batch_size}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from there."""
        if missing := [name for name in self.state_dict() if name not in state]:
            raise ArgumentError(f"the state does not fit a Loader: missing {missing}")
        saved = {name: _count(name, state[name]) for name in self.state_dict()}
        layout = len(self._source), self.batch_size
        if saved["position"] and (saved["size"], saved["batch_size"]) != layout:
            raise ArgumentError(
                f"the position is within an epoch of {saved['size']} samples in batches of "
                f"{saved['batch_size']}, but this loader has {layout[0]} in batches of {layout[1]}"
            )
        self.seed = saved["seed"]
        self.set_epoch(saved["epoch"], saved["position"])


def _count(name: str, value: Any, least: int = 0) -> int:
    if not hasattr(value, "__index__"):
        raise DTypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ArgumentError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)
