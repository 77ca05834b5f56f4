"""Calls a function in a fresh interpreter, so no measurement inherits another's heap or threads.

Nothing here knows what is measured: any suite can use it. This file is also the child's script.
"""

import importlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "missing", "fails"]
    value: Any = None
    reason: str = ""  # one line, for a report
    log: str = ""  # what a failing child wrote to stderr


def call(
    function: Callable[..., Any],
    *args: Any,
    requires: Sequence[str] = (),
    python: str = sys.executable,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> Outcome:
    """Runs a module-level `function`, whose arguments and result travel as JSON.

    The outcome is "missing" if `python` lacks one of the modules in `requires`.
    """
    environment = {**os.environ, **(env or {})}
    search_path = [str(ROOT), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    module = sys.modules[function.__module__].__spec__.name  # also if it runs as __main__
    request = json.dumps([module, function.__name__, args, requires])
    with tempfile.TemporaryDirectory() as directory:
        reply = Path(directory, "reply.json")  # not stdout, where frameworks print what they like
        command = [python, "-m", __name__, request, str(reply)]
        try:
            child = subprocess.run(
                command, env=environment, timeout=timeout, capture_output=True, text=True
            )
        except subprocess.TimeoutExpired:
            return Outcome("fails", reason=f"no result after {timeout:g} s")
        if not reply.exists():
            return Outcome("fails", reason=f"exit status {child.returncode}", log=child.stderr)
        fields = json.loads(reply.read_text())
    return Outcome(**fields | {"log": child.stderr if fields["status"] == "fails" else ""})


def _answer(module: str, function: str, args: list[Any], requires: list[str]) -> Outcome:
    for name in requires:
        if importlib.util.find_spec(name) is None:
            return Outcome("missing", reason=f"{name} is not installed")
    try:
        return Outcome("ok", getattr(importlib.import_module(module), function)(*args))
    except Exception as error:
        traceback.print_exc()
        headline = str(error).strip().partition("\n")[0]
        return Outcome("fails", reason=f"{type(error).__name__}: {headline}")


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(asdict(_answer(*json.loads(sys.argv[1])))))
