"""A data-parallel training step, beside the same step written by hand in sharded JAX.

It uses every GPU or TPU, or else two CPU devices. Both sides take NumPy batches and read the loss.

    python -m benchmarks.sharded
"""

import importlib
from functools import partial
from itertools import cycle

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

import unified as un
from benchmarks import process
from benchmarks.arrays import Arrays
from benchmarks.measure import ALL_WORKLOADS, steady_seconds
from benchmarks.report import table

SIDES = {"eager": ("unified", False), "traced": ("unified", True), "jax.jit": ("jax", True)}


def measure(name, side):
    jax.config.update("jax_num_cpu_devices", 2)
    workload, (library, traced), devices = ALL_WORKLOADS[name], SIDES[side], un.ParallelDevice()
    adapter = importlib.import_module(f"benchmarks.frameworks.{library}")
    make, shard = Arrays(adapter.CHANNELS_LAST), devices.shard
    weights, batches = workload.weights(make), cycle(workload.batches(make))
    if library == "jax":
        weights = jax.device_put(weights, NamedSharding(devices.mesh, PartitionSpec()))
        rows = NamedSharding(devices.mesh, PartitionSpec(*devices.mesh.axis_names))
        shard = partial(jax.device_put, device=rows)
    step = adapter.training_step(partial(workload.loss, adapter), weights, traced)
    losses = [step(shard(next(batches))) for _ in range(4)]
    return 1e3 * steady_seconds(lambda: step(shard(next(batches))), 2.0), losses


def main():
    rows = [["workload", *(f"{side} (ms)" for side in SIDES), "traced vs jax.jit"]]
    for name in ("mlp-medium", "cnn", "transformer", "mlp-large"):
        outcomes = [process.call(measure, name, side) for side in SIDES]
        for outcome in outcomes:
            assert outcome.status == "ok", outcome.log
            np.testing.assert_allclose(outcome.value[1], outcomes[-1].value[1], rtol=1e-3)
        times = [outcome.value[0] for outcome in outcomes]
        rows.append([name, *(f"{time:.3g}" for time in times), f"{times[2] / times[1]:.2f}x"])
    print(table(rows))


if __name__ == "__main__":
    main()
