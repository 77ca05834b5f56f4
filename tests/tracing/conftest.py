import sys

import pytest


@pytest.fixture
def runs_python():
    """Calls a function, and says whether any code from the test's own file ran."""

    def call(fn, *args, **kwargs):
        caller, files = sys._getframe(1).f_code.co_filename, set()
        previous = sys.gettrace()
        sys.settrace(lambda frame, event, argument: files.add(frame.f_code.co_filename))
        try:
            fn(*args, **kwargs)
        finally:
            sys.settrace(previous)
        return caller in files

    return call
