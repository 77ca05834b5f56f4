"""The contexts that an op would pass through."""

from collections.abc import Iterator

from unified.core.context import AbstractContext, RootContext
from unified.core.thread import current


def contexts() -> Iterator[AbstractContext]:
    """From the innermost to the one that runs or records ops."""
    context = current.context
    while not isinstance(context, RootContext):
        yield context
        context = context.parent
    yield context
