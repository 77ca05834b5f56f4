"""A folder with the last few states of a training run."""

import contextlib
import numbers
import operator
import posixpath
import re
from typing import Any, NamedTuple

import numpy as np

from unified import distributed
from unified.core.dtypes import uint64
from unified.core.errors import ArgumentError, DTypeError, warn
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.io.errors import FormatError
from unified.io.restoring import Restorer
from unified.io.saving import save
from unified.io.state import leaves_of
from unified.io.storage import PARTIAL, PathLike, locate, remove_tree
from unified.io.tensor_file import TensorFile
from unified.random import default_generator

_NAME = re.compile(r"step-([0-9]{9}|[1-9][0-9]{9,})\.safetensors")
_GENERATOR = "unified.generator"  # in the metadata; it also marks the file as one of ours


class Saved(NamedTuple):
    """Where a checkpoint went, and what pruning had to leave behind."""

    path: str
    undeleted_files: int
    undeleted_folders: int


class Checkpoints:
    """One file for each saved step, in a local folder or at an fsspec URL.

    Each also holds the default generator. All but the last `keep` are deleted; None keeps all.
    In a cluster, every process calls `save` and `restore`, and the first one writes.
    """

    def __init__(self, directory: PathLike, keep: int | None = 3) -> None:
        if keep is not None and operator.index(keep) < 1:
            raise ArgumentError(f"keep must be at least 1, or None to keep all; got {keep}")
        self.keep = keep
        self._system, self._folder = locate(directory)
        self.directory = str(directory) if "://" in str(directory) else self._folder

    def path(self, step: int) -> str:
        """The file for this step, which `un.load` and `un.restore` also read."""
        if not hasattr(step, "__index__"):
            raise DTypeError(f"the step comes first, and is an integer; got {type(step).__name__}")
        if (step := operator.index(step)) < 0:
            raise ArgumentError(f"a step cannot be {step}")
        return posixpath.join(self.directory, f"step-{step:09d}.safetensors")

    def steps(self) -> list[int]:
        """Those that are saved, in order."""
        files = [name for name, kind in self._listing().items() if kind != "directory"]
        return sorted(int(match[1]) for match in map(_NAME.fullmatch, files) if match)

    def save(self, step: int, state: Any) -> Saved:
        """Write the checkpoint, and only then delete old ones."""
        path = self.path(step)
        if distributed.process_index():  # it only helps to gather what is sharded
            for leaf in leaves_of(state).values():
                if isinstance(leaf, Tensor):
                    leaf.on_host()
            return Saved(path, 0, 0)
        save(path, state, {_GENERATOR: default_generator.state.numpy().tobytes().hex()})
        steps = self.steps()
        saved = Saved(path, *self._prune([old for old in steps if old < step]))
        if saved.undeleted_files or saved.undeleted_folders:
            warn(
                f"could not delete {saved.undeleted_files} files and {saved.undeleted_folders} "
                f"folders of old checkpoints in {self.directory}"
            )
        if steps and steps[-1] > step:
            warn(
                f"{self.directory} holds the later step {steps[-1]}, which restore prefers; "
                "delete it, or use another directory"
            )
        return saved

    def restore(self, state: Any, step: int | None = None, strict: bool = True) -> int | None:
        """Fill `state` in place from this step or the last. Returns the step, or None if none."""
        if _needs_replacing(state):
            raise DTypeError("a number or tensor cannot be restored in place; put it in a dict")
        steps = self.steps() if not distributed.process_index() else []
        last = distributed.from_first_process(max(steps, default=-1))
        if distributed.process_index():  # the first has finished its saves by now
            steps = [old for old in self.steps() if old <= last]
        if last >= 0 and last not in steps:
            raise ArgumentError(f"this process cannot see {self.path(last)}; share the directory")
        if step is None and not steps:
            return None
        if step is not None and step not in steps:
            raise ArgumentError(f"{self.directory} has no step {step}; it has {steps}")
        step = steps[-1] if step is None else step
        try:
            with TensorFile(self.path(step), local_copy=True) as file:
                stream = _generator_state(file)
                Restorer(file).fill(state, strict, {default_generator.state: stream})
        except FormatError as error:
            if earlier := [old for old in steps if old < step]:
                error.add_note(f"restore(state, step={earlier[-1]}) reads the checkpoint before it")
            raise
        return step

    def _listing(self) -> dict[str, str]:
        self._system.invalidate_cache(self._folder)
        try:
            entries = self._system.ls(self._folder, detail=True)
        except FileNotFoundError:
            return {}
        return {posixpath.basename(x["name"].rstrip("/")): x["type"] for x in entries}

    def _prune(self, earlier: list[int]) -> tuple[int, int]:
        """Delete old checkpoints, and what killed saves have left. Counts what would not go."""
        doomed = [
            name
            for name in self._listing()
            if (match := PARTIAL.fullmatch(name)) and _NAME.fullmatch(match[1])
        ]
        if self.keep is not None and len(earlier) >= self.keep:
            ours = [path for path in map(self.path, reversed(earlier)) if _is_checkpoint(path)]
            doomed += map(posixpath.basename, ours[self.keep - 1 :])
        left = [remove_tree(self._system, posixpath.join(self._folder, name)) for name in doomed]
        return sum(files for files, _ in left), sum(folders for _, folders in left)


def _is_checkpoint(path: str) -> bool:
    with contextlib.suppress(FormatError, OSError), TensorFile(path) as file:
        return _GENERATOR in file.metadata
    return False


def _generator_state(file: TensorFile) -> Any:
    try:
        state = np.frombuffer(bytes.fromhex(file.metadata[_GENERATOR]), uint64)
        return state.reshape(default_generator.state.shape)
    except (KeyError, TypeError, ValueError):
        raise FormatError(f"{file.path} was not written by Checkpoints; use un.restore") from None


def _needs_replacing(state: Any) -> bool:
    """Whether restoring would have to give a new object, which `restore` has no way to return."""
    if isinstance(state, tuple):
        return any(map(_needs_replacing, state))
    return isinstance(state, Tensor | numbers.Number | str) and not isinstance(state, Variable)
