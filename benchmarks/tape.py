"""What a tape costs: peak memory with and without `gr.checkpoint`, and time against length.

python -m benchmarks.tape [memory | length]
"""

import argparse
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

import gradients as gr
import unified as un
from benchmarks.measure import peak_memory_mb
from benchmarks.process import call
from gradients.record import records
from unified import nn, optim

LAYERS, GROUP, WIDTH, BATCH = 32, 4, 128, 65536
LENGTHS = (1_000, 10_000, 100_000)


def train(checkpointed: bool, traced: bool) -> dict[str, float]:
    """A few steps of a deep network. The memory includes the compiler's."""
    groups = [
        nn.Sequential(*[nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()) for _ in range(GROUP)])
        for _ in range(LAYERS // GROUP)
    ]
    model = nn.Sequential(*(map(gr.checkpoint, groups) if checkpointed else groups))
    optimizer = optim.SGD(model, lr=0.1)
    x = un.asarray(np.random.default_rng(0).standard_normal((BATCH, WIDTH), np.float32))

    def step(x: un.Tensor) -> un.Tensor:
        with gr.Tape() as tape:
            loss = un.mean(model(x) ** 2)
        optimizer.step(tape.gradient(loss, model))
        return loss

    run, before, times = un.function(step, strict=True) if traced else step, peak_memory_mb(), []
    for _ in range(4):
        start = perf_counter()
        loss = run(x).item()
        times.append(perf_counter() - start)
    return {"memory_mb": peak_memory_mb() - before, "step_ms": 1e3 * min(times), "loss": loss}


def chain(length: int) -> list[float]:
    """Microseconds an op to record, differentiate and run a chain.

    The first run compiles. The second is a tape that is new again; the third repeats it.
    """
    scale, times = un.asarray(np.full(8, 0.99999, np.float32)), []
    for run in range(3):
        if run == 1:
            records.clear()
        start = perf_counter()
        x = y = un.asarray(np.ones(8, np.float32))
        with gr.Tape() as tape:
            tape.watch(x)
            for _ in range(length // 2):
                y = y * scale + scale
        gradient = tape.gradient(y, x).numpy()
        times.append(1e6 * (perf_counter() - start) / length)
        np.testing.assert_allclose(gradient, scale.numpy().astype(float) ** (length // 2), 1e-2)
    return times


def _measured(function: Callable[..., Any], *args: Any) -> Any:
    outcome = call(function, *args, env={"UNIFIED_CACHE_DIR": ""})  # no executables from disk
    if outcome.status != "ok":
        raise SystemExit(outcome.log or outcome.reason)
    return outcome.value


def report_memory() -> None:
    print(f"{LAYERS} layers of width {WIDTH}, batch {BATCH}, a checkpoint every {GROUP} layers")
    print("mode     plain MB  checkpointed MB  ratio  plain ms  checkpointed ms")
    for traced in (False, True):
        plain, lean = (_measured(train, checkpointed, traced) for checkpointed in (False, True))
        np.testing.assert_allclose(lean["loss"], plain["loss"], 1e-4)
        print(
            f"{'traced' if traced else 'eager':8} {plain['memory_mb']:8.0f} "
            f"{lean['memory_mb']:16.0f} {lean['memory_mb'] / plain['memory_mb']:6.2f} "
            f"{plain['step_ms']:9.0f} {lean['step_ms']:16.0f}"
        )


def report_length() -> None:
    print("microseconds an op\n    ops  compiling  new tape  same tape")
    for length in LENGTHS:
        first, new, same = _measured(chain, length)
        print(f"{length:7} {first:10.1f} {new:9.1f} {same:10.1f}")


def main() -> None:
    reports = {"memory": report_memory, "length": report_length}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=reports)
    only = parser.parse_args().only
    for name, report in reports.items():
        if only in (None, name):
            report()


if __name__ == "__main__":
    main()
