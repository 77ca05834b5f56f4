"""Runs a script for `unified.launch`, so that a failing `sys.exit` ends its process at once.

JAX would wait at the exit for the other processes, and no hook of Python's is told the status. The
launcher runs this file by its path: the script must be the first to import JAX.
"""

import os
import runpy
import sys


def main() -> None:
    del sys.argv[0]
    script = os.path.abspath(sys.argv[0])
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        jax = sys.modules.get("jax")
        if stop.code in (None, 0) or not (jax and jax.distributed.is_initialized()):
            raise
        if not isinstance(stop.code, int):
            print(stop.code, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(stop.code if isinstance(stop.code, int) else 1)


if __name__ == "__main__":
    main()
