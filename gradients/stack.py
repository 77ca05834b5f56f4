"""The contexts that an op would pass through."""

from unified.core.context import AbstractContext, RootContext
from unified.core.thread import current


def contexts() -> list[AbstractContext]:
    """From the innermost to the one that runs or records ops."""
    stack = [current.context]
    while not isinstance(stack[-1], RootContext):
        stack.append(stack[-1].parent)
    return stack
