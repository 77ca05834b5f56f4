"""Where files live: atomic writes, and reads through a block cache."""

import contextlib
import os
import posixpath
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO, TypeAlias

import fsspec
from fsspec.implementations.local import LocalFileSystem

from unified.core.errors import DTypeError

PathLike: TypeAlias = str | os.PathLike[str]  # a local path or an fsspec URL

BLOCK_BYTES = 8 << 20
_CACHED_BLOCKS = 4

# What a killed save leaves beside its target, whose name is the group.
PARTIAL = re.compile(r"\.(.+)\.[0-9a-f]{12}\.partial")


def locate(path: PathLike) -> tuple[Any, str]:
    """The file system, and the path within it."""
    if not isinstance(path, str | os.PathLike):
        raise DTypeError(f"the path comes first, as a string or a Path; got {type(path).__name__}")
    return fsspec.core.url_to_fs(os.fspath(path))


def is_local(system: Any) -> bool:
    return isinstance(system, LocalFileSystem)


def open_to_read(path: PathLike, local_copy: bool = False) -> BinaryIO:
    """With `local_copy`, a remote file is fetched whole, so reading it twice costs no more."""
    system, name = locate(path)
    if is_local(system):
        return open(name, "rb")
    remote = system.open(
        name,
        "rb",
        block_size=BLOCK_BYTES,
        cache_type="blockcache",
        cache_options={"maxblocks": _CACHED_BLOCKS},
    )
    if not local_copy:
        return remote
    with remote, contextlib.ExitStack() as on_failure:
        copy = on_failure.enter_context(tempfile.TemporaryFile())
        shutil.copyfileobj(remote, copy, BLOCK_BYTES)
        on_failure.pop_all()
    return copy


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[str]:
    """Gives a local path to write. That file becomes `path` in one step, if the block succeeds."""
    system, target = locate(path)
    if is_local(system):
        target = os.path.realpath(target)  # a link goes on pointing at the file
    folder, name = os.path.split(target)
    partial = posixpath.join(folder, f".{name}.{secrets.token_hex(6)}.partial")
    publish = _renamed if is_local(system) else _uploaded
    with publish(system, partial, target) as scratch:
        yield scratch


@contextlib.contextmanager
def _renamed(system: Any, partial: str, target: str) -> Iterator[str]:
    os.makedirs(partial)  # a folder, so that it also holds the writer's own temporary files
    try:
        scratch = os.path.join(partial, "file")
        yield scratch
        if os.path.isfile(target):
            shutil.copymode(target, scratch)
        else:  # what the umask allows, which the new folder shows
            os.chmod(scratch, os.stat(partial).st_mode & 0o666)
        _flush_to_disk(scratch)
        os.replace(scratch, target)
        with contextlib.suppress(OSError):  # some systems cannot open or flush a folder
            _flush_to_disk(os.path.dirname(target))
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextlib.contextmanager
def _uploaded(system: Any, partial: str, target: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = os.path.join(folder, "file")
        yield scratch
        try:
            system.makedirs(posixpath.dirname(target), exist_ok=True)
            system.put_file(scratch, partial)
            system.mv(partial, target)
        except BaseException:
            with contextlib.suppress(Exception):
                system.rm_file(partial)
            raise


def remove_tree(system: Any, path: str) -> tuple[int, int]:
    """Delete a file or folder, following no link. Returns how many files and folders are left."""
    files = folders = 0
    is_folder = False
    try:
        info = system.info(path)
        if is_folder := info["type"] == "directory" and not info.get("islink"):
            for child in system.ls(path, detail=False):
                left = remove_tree(system, child)
                files, folders = files + left[0], folders + left[1]
        (system.rmdir if is_folder else system.rm_file)(path)
    except FileNotFoundError:
        pass
    except OSError:
        return files + (not is_folder), folders + is_folder
    return files, folders


def _flush_to_disk(path: str) -> None:
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
