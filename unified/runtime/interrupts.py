"""Keeps Ctrl-C out of a launch that donates buffers.

Python raises KeyboardInterrupt in the first Python frame to run after the signal. If that frame is
JAX's, the launch's results are dropped, and the variables' old values are already gone.
"""

import signal
import threading
from collections.abc import Callable
from typing import Any

# JAX takes a path through Python for each new kind of argument, such as a vector of numbers that
# has moved to the device. Those have all been seen after so many launches.
EARLY_LAUNCHES = 32


def uninterrupted(function: Callable[..., None], *args: Any) -> None:
    """Ctrl-C takes effect when the call is over. It costs two system calls."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        return function(*args)
    caught = []
    signal.signal(signal.SIGINT, lambda *event: caught.append(event))
    try:
        function(*args)
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])


def frameless(executable: Any) -> Any:
    """The C++ function behind an executable that has run, for which JAX has no public name."""
    return getattr(executable, "_call", None) or executable
