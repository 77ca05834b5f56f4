"""`un.restore`: check everything, then change the state a piece at a time.

The file is read twice, first for its checksums, so that two copies of the state are never held.
"""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from unified.core.convert import TensorLike, as_tensor, from_host, to_device_memory
from unified.core.dtypes import DType
from unified.core.errors import ArgumentError, DTypeError, Error, ShapeError, listed
from unified.core.interrupts import uninterrupted
from unified.core.snapshots import source_id
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import Variable
from unified.data.loader import Loader
from unified.io.errors import FormatError
from unified.io.saving import VALUES
from unified.io.state import is_plain, is_stateful, joined, leaves_of, map_parts, parts_of
from unified.io.storage import PathLike
from unified.io.tensor_file import TensorFile
from unified.optim.optimizer import Optimizer
from unified.runtime.process import releasing_memory

State = TypeVar("State")

_PIECE_BYTES = 64 << 20
_LOADER_STATE = ("seed", "epoch", "position", "size", "batch_size")


def restore(path: PathLike, state: State, strict: bool = True) -> State:
    """Fill `state` in place from a safetensors file, and return it.

    If the file is damaged or does not fit, nothing is changed. Unless `strict`, names that only
    one side has are skipped; shapes must fit all the same.
    """
    with TensorFile(path, local_copy=True) as file:
        return Restorer(file).fill(state, strict, {})


class Restorer:
    def __init__(self, file: TensorFile) -> None:
        self._file = file
        try:
            self._values = dict(json.loads(file.metadata.get(VALUES, "{}")))
        except (ValueError, TypeError, RecursionError) as error:
            raise FormatError(f"{file.path} has a corrupt header: {error!r}") from None
        self._names = dict.fromkeys(sorted([*file.specs, *self._values]))
        self._lists: dict[str, list[str]] = {}  # the items of lists that were saved one by one

    def fill(self, state: Any, strict: bool, also: Mapping[Variable, TensorLike]) -> Any:
        """`also` has values that are not among the file's tensors, to assign with the rest."""
        current.context.sync()  # an error in queued work comes first
        return self._change(state, self._check(state, strict), also)

    @uninterrupted
    def _change(
        self, state: Any, variables: dict[str, Variable], also: Mapping[Variable, TensorLike]
    ) -> Any:
        objects = [(name, part) for name, part in parts_of(state) if is_stateful(part)]
        self._load_objects((name, x) for name, x in objects if not isinstance(x, Optimizer))
        for piece in self._pieces(variables):
            values = [_in_dtype(x, variables[name].dtype) for name, x in piece.items()]
            current.context.write([variables[name] for name in piece], values)
        for prefix, optimizer in objects:
            if isinstance(optimizer, Optimizer):
                keys = {joined(prefix, key): key for key in optimizer.state_dict()}
                for piece in self._pieces(keys):
                    optimizer.load_state_dict({keys[k]: x for k, x in piece.items()}, strict=False)
        for variable, value in also.items():
            variable.assign(value)
        return map_parts(self._refilled, state, in_place=True)

    def _check(self, state: Any, strict: bool) -> dict[str, Variable]:
        """Raises unless the file is whole and fits. Gives the variables, each under one name."""
        _refuse_snapshots(state)
        leaves = leaves_of(state)
        items = self._gather_lists(leaves)
        ties: dict[Variable, list[str]] = {}  # the names that the file has
        for name, leaf in leaves.items():
            if isinstance(leaf, Variable) and name in self._names:
                ties.setdefault(leaf, []).append(name)
        missing = [
            name
            for name, x in leaves.items()
            if name not in self._names
            and not (x is None or (isinstance(x, Variable) and x in ties))
        ]
        unexpected = [name for name in self._names if name not in leaves]
        found = [name for name in leaves if name in self._names]
        if (missing or unexpected) and (strict or not found):
            fix = "; pass strict=False to skip them" if found else ""
            if any(type(leaves[name]) is list for name in missing):
                fix += "; a list of containers keeps its length, unless it was saved with only "
                fix += "Python values in it, as from float(x)"
            raise ArgumentError(
                f"{self._file.path} does not fit the state: missing [{listed(missing)}], "
                f"unexpected [{listed(unexpected)}]{fix}"
            )
        self._check_specs(state, {name: leaves[name] for name in found})
        self._file.verify([*found, *items])
        for first, *others in ties.values():
            for other in others:
                if not self._file.same(first, other):
                    raise ArgumentError(
                        f"{first} and {other} are one variable, but differ in {self._file.path}"
                    )
        return {names[0]: variable for variable, names in ties.items()}

    def _gather_lists(self, leaves: dict[str, Any]) -> list[str]:
        """Take `h.0`, `h.1`... for one value where the state has a plain list `h`, as a history of
        losses has before the first step. Gives the names of all such items.
        """
        for name, leaf in leaves.items():
            if type(leaf) is list and name not in self._names:
                numbered = map(joined, itertools.repeat(name), itertools.count())
                if items := list(itertools.takewhile(self._names.__contains__, numbered)):
                    self._lists[name], self._names[name] = items, None
        items = [item for items in self._lists.values() for item in items]
        for item in items:
            del self._names[item]
        return items

    def _check_specs(self, state: Any, leaves: dict[str, Any]) -> None:
        for prefix, part in parts_of(state):
            if is_stateful(part) and not isinstance(part, Optimizer):  # it judges its own arrays
                for name, leaf in leaves_of(part, prefix).items():
                    if not isinstance(leaf, Variable):
                        leaves.pop(name, None)
        misfits, only_dtypes = [], True
        for name, leaf in leaves.items():
            saved = self._file.specs.get(name)
            if is_plain(leaf) or isinstance(leaf, complex):
                if leaf is None or saved is None or not saved.shape:
                    continue
                wanted = TensorSpec((), saved.dtype)
            else:
                wanted = leaf.spec if isinstance(leaf, Tensor) else as_tensor(leaf).spec
            if saved is None or (saved.shape, saved.kind) != (wanted.shape, wanted.kind):
                misfits.append(f"{name} is {saved or 'no tensor'} there and {wanted} here")
                only_dtypes &= saved is None or saved.shape == wanted.shape
        if misfits:
            kind = DTypeError if only_dtypes else ShapeError
            raise kind(f"{self._file.path} does not fit the state: {listed(misfits)}")

    def _load_objects(self, objects: Iterable[tuple[str, Any]]) -> None:
        """These may still refuse, so they go first, and are put back if one does."""
        with contextlib.ExitStack() as undo:
            for prefix, part in objects:
                before = map_parts(_snapshot, part.state_dict())
                undo.callback(part.load_state_dict, before)
                try:
                    part.load_state_dict(map_parts(self._saved, before, prefix))
                except Exception as error:
                    is_ours = type(part).__module__.startswith("unified.")
                    if is_ours and not isinstance(error, Error):
                        raise FormatError(
                            f"{self._file.path} has no valid state for {prefix!r}: {error}"
                        ) from None
                    error.add_note(f"while restoring {prefix!r} from {self._file.path}")
                    raise
            undo.pop_all()

    def _pieces(self, names: Iterable[str]) -> Iterator[dict[str, Tensor]]:
        """Smallest first, so that all of an optimizer's counts arrive together."""
        piece: list[str] = []
        specs, size = self._file.specs, 0
        for name in sorted(filter(specs.__contains__, names), key=lambda name: specs[name].nbytes):
            if piece and size + specs[name].nbytes > _PIECE_BYTES:
                with releasing_memory(True):  # or the old values' memory would stay with us
                    yield self._file.read(piece, verified=True)
                piece, size = [], 0
            piece.append(name)
            size += specs[name].nbytes
        yield self._file.read(piece, verified=True)

    def _refilled(self, name: str, part: Any) -> Any:
        new = self._saved(name, part)
        if type(part) is type(new) is list:
            part[:] = new
        elif isinstance(part, np.ndarray) and part.flags.writeable:
            part[...] = new
        else:
            return new
        return part

    def _saved(self, name: str, part: Any) -> Any:
        """What the file has for a part that is replaced rather than assigned, in its type."""
        if name not in self._names or isinstance(part, Variable) or is_stateful(part):
            return part
        if name in self._lists:
            tensors = self._file.read(
                [x for x in self._lists[name] if x not in self._values], verified=True
            )
            found = {key: x if x.shape else x.item() for key, x in tensors.items()} | self._values
            return [found[key] for key in self._lists[name]]
        if name in self._values:
            return self._values[name]
        saved = self._file.read([name], verified=True)[name]
        if isinstance(part, np.ndarray | np.generic):
            array = saved.numpy().astype(part.dtype, copy=False)
            return array if isinstance(part, np.ndarray) else array[()]
        if is_plain(part) or isinstance(part, complex):
            return saved if saved.shape else saved.item()
        return _in_dtype(saved, as_tensor(part).dtype)


def _refuse_snapshots(state: Any) -> None:
    """Beside its source, a snapshot is data of its own, such as the best weights so far."""
    parts = parts_of(state)
    present = {None, *(id(part) for _, part in parts)}
    alone = [name for name, part in parts if source_id(part) not in present]
    if not any(isinstance(part, Loader) for _, part in parts):
        names = dict(parts)
        prefixes = [name.removesuffix("position") for name in names if name.endswith("position")]
        alone += [
            f"{x}position" for x in prefixes if all(x + key in names for key in _LOADER_STATE)
        ]
    if alone:
        raise ArgumentError(
            f"{alone[0]} comes from a state_dict(), which is a snapshot: restoring it would not "
            "change the model, optimizer or loader. Give that object itself, as in "
            "un.restore(path, {'model': model}); un.load(path) reads only the tensors"
        )


def _snapshot(name: str, part: Any) -> Any:
    return part.copy() if isinstance(part, list | np.ndarray) else part


def _in_dtype(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    cast = from_host(np.asarray(x.buffer), dtype)  # on the host, since each shape would compile
    return Tensor(cast.spec, to_device_memory(cast.buffer))
