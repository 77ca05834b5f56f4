"""Functions that run before or after a module's `forward`."""

from collections.abc import Callable
from typing import Any, Self


class Hook:
    """It runs until `remove` is called, or until the end of a `with` block on it."""

    def __init__(self, module: Any, function: Callable[..., Any], before: bool) -> None:
        self.module, self.function, self.before = module, function, before
        module._hooks += (self,)

    def remove(self) -> None:
        self.module._hooks = tuple(hook for hook in self.module._hooks if hook is not self)

    def __call__(self, *arguments: Any) -> Any:
        """The function's result, or else its last argument."""
        result = self.function(self.module, *arguments)
        if result is None:
            return arguments[-1]
        return (result,) if self.before and not isinstance(result, tuple) else result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    hooks: tuple[Hook, ...] = module._hooks
    for hook in hooks:
        args = hook(args) if hook.before else args
    output = module.forward(*args, **kwargs)
    for hook in hooks:
        output = output if hook.before else hook(args, output)
    return output
