"""Times float32 training steps: forward, backward, Adam and reading the loss.

It uses the GPU if there is one. The suite "inference" times the forward pass and its loss alone.
Every pair of workload and framework runs in its own process, one at a time. The exit status is 1
if the frameworks' first losses disagree, a loss stops being finite, or Unified does not run.
"""

import argparse
import json
import shutil
import sys
import tempfile
from dataclasses import asdict
from itertools import product
from pathlib import Path

from benchmarks import process
from benchmarks.chart import draw
from benchmarks.frameworks import FRAMEWORKS
from benchmarks.measure import ALL_WORKLOADS, SUITES, measure
from benchmarks.report import cell, report
from benchmarks.results import Result, Results, problems

CPU_ONLY = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
CACHE_VARIABLES = ("TORCHINDUCTOR_CACHE_DIR", "UNIFIED_CACHE_DIR")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    for flag, names in (("--workloads", list(ALL_WORKLOADS)), ("--frameworks", list(FRAMEWORKS))):
        add(flag, nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.set_defaults(workloads=None)
    add("--suites", nargs="+", choices=list(SUITES), default=["core"], help="default: core")
    add("--seconds", type=float, default=2.0, help="how long each process is timed (default: 2)")
    add("--rounds", type=int, default=1, help="processes a pair, interleaved; reports the median")
    add("--timeout", type=float, default=600.0, help="seconds a process may take (default: 600)")
    add("--json", type=Path, metavar="FILE", help="also write every round's figures here")
    add("--tensorflow-python", default=sys.executable, metavar="PATH", help="TensorFlow's Python")
    add("--keep-caches", action="store_true", help="let Unified and torch.compile use their caches")
    add("--cpu", action="store_true", help="stay on the CPU, even if there is a GPU")
    add("--chart", type=Path, metavar="FILE", help="also draw the speed-ups, as SVG or PNG")
    add("--verbose", action="store_true", help="show a failing peer's traceback")
    options = parser.parse_args()
    options.workloads = options.workloads or [w for x in options.suites for w in SUITES[x]]
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not shutil.which(options.tensorflow_python):
        parser.error(f"--tensorflow-python: cannot run {options.tensorflow_python}")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: {options.json.parent} is not a directory")
    return options


def run_pair(workload: str, name: str, options: argparse.Namespace) -> process.Outcome:
    framework = FRAMEWORKS[name]
    python = options.tensorflow_python if "tensorflow" in framework.requires else sys.executable
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
        # Otherwise the time to the first step depends on what ran before.
        caches = {} if options.keep_caches else dict.fromkeys(CACHE_VARIABLES, empty)
        return process.call(
            measure,
            workload,
            name,
            options.seconds,
            requires=framework.requires,
            python=python,
            env=caches | (CPU_ONLY if options.cpu else {}),
            timeout=options.timeout,
        )


def run_all(options: argparse.Namespace) -> Results:
    results = {w: {name: Result() for name in options.frameworks} for w in options.workloads}
    # Rounds are outermost, so a spell of noise spoils one round of many pairs, not all of one.
    for index, workload in product(range(options.rounds), results):
        for name, result in results[workload].items():
            if result.status != "ok":
                continue
            outcome = run_pair(workload, name, options)
            result.add(outcome)
            summary = outcome.reason or f"{cell(result, 'step_ms')} ms"
            print(f"[{index + 1}/{options.rounds}] {workload}, {name}: {summary}", file=sys.stderr)
            if options.verbose or FRAMEWORKS[name].ours:
                sys.stderr.write(outcome.log)
    return results


def main() -> int:
    options = parse_options()
    results = run_all(options)
    print(report(results))
    if options.json:
        options.json.write_text(json.dumps(results, indent=2, default=asdict) + "\n")
    if options.chart:
        draw(results, options.chart)
    errors = list(problems(results))
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
