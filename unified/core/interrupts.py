"""Keeps Ctrl-C out of JAX's Python code.

Python raises KeyboardInterrupt in the first frame to run after the signal. While JAX traces, a bare
`except` can swallow it, and a lazy import that it stops can never be made again. After a launch, it
would drop the results, when the variables' old values are already gone.
"""

import functools
import signal
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
Result = TypeVar("Result")


def uninterrupted(function: Callable[P, Result], insist: int = 3) -> Callable[P, Result]:
    """Ctrl-C takes effect when the call is over, or when it has come `insist` times."""

    @functools.wraps(function)
    def holding(*args: P.args, **kwargs: P.kwargs) -> Result:
        handler = signal.getsignal(signal.SIGINT)
        if not callable(handler) or threading.current_thread() is not threading.main_thread():
            return function(*args, **kwargs)
        held: list[Any] = []

        def hold(*event: Any) -> None:
            held.append(event)
            if len(held) == insist:  # a user's kernel may never return
                held.clear()
                handler(*event)

        signal.signal(signal.SIGINT, hold)
        try:
            return function(*args, **kwargs)
        finally:
            signal.signal(signal.SIGINT, handler)
            if held:
                handler(*held[0])

    return holding
