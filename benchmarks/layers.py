"""Times each family of layers beside PyTorch: eager, float32, forward and all gradients.

    python -m benchmarks.layers [NAME ...] [--seconds 0.5]

Both libraries get the same weights and inputs, and their results are compared first.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

import gradients as gr
import unified as un
from benchmarks.measure import steady_seconds
from unified import nn


class Labels(NamedTuple):
    """An input of integers. Any other input is given by its shape."""

    below: int
    shape: tuple[int, ...]


def layer(name: str, *args: Any, **options: Any) -> Callable[[Any], Any]:
    return lambda namespace: getattr(namespace, name)(*args, **options)


def encoder(width: int) -> Callable[[Any], Any]:
    return layer("TransformerEncoderLayer", width, 4, 4 * width, 0.0, "gelu", batch_first=True)


SMALL, LARGE = (8, 16, 16, 16), (32, 64, 56, 56)
DOUBLING = layer("Upsample", scale_factor=2, mode="bilinear")

# By name: the small case and the large one, each a layer and then its inputs.
FAMILIES: dict[str, list[tuple[Any, ...]]] = {
    "linear": [(layer("Linear", 64, 64), (32, 64)), (layer("Linear", 2048, 2048), (512, 2048))],
    "embedding": [
        (layer("Embedding", 1000, 32), Labels(1000, (16, 32))),
        (layer("Embedding", 50257, 768), Labels(50257, (16, 256))),
    ],
    "conv": [(layer("Conv2d", x[1], x[1], 3, 1, 1), x) for x in (SMALL, LARGE)],
    "strided_conv": [(layer("Conv2d", x[1], 2 * x[1], 3, 2, 1), x) for x in (SMALL, LARGE)],
    "pointwise_conv": [(layer("Conv2d", x[1], 2 * x[1], 1), x) for x in (SMALL, LARGE)],
    "depthwise_conv": [
        (layer("Conv2d", x[1], x[1], 3, 1, 1, groups=x[1]), x) for x in (SMALL, LARGE)
    ],
    "grouped_conv": [(layer("Conv2d", x[1], x[1], 3, 1, 1, groups=4), x) for x in (SMALL, LARGE)],
    "transposed_conv": [
        (layer("ConvTranspose2d", 16, 16, 4, 2, 1), SMALL),
        (layer("ConvTranspose2d", 128, 64, 4, 2, 1), (32, 128, 16, 16)),
    ],
    "max_pool": [(layer("MaxPool2d", 2), SMALL), (layer("MaxPool2d", 3, 2, 1), LARGE)],
    "avg_pool": [(layer("AvgPool2d", 2), SMALL), (layer("AvgPool2d", 3, 2, 1), LARGE)],
    "upsample": [(DOUBLING, SMALL), (DOUBLING, (32, 64, 28, 28))],
    "batch_norm": [(layer("BatchNorm2d", x[1]), x) for x in (SMALL, LARGE)],
    "group_norm": [(layer("GroupNorm", 8, x[1]), x) for x in (SMALL, LARGE)],
    "layer_norm": [(layer("LayerNorm", x[-1]), x) for x in ((32, 64), (16, 256, 768))],
    "rms_norm": [(layer("RMSNorm", x[-1]), x) for x in ((32, 64), (16, 256, 768))],
    "gelu": [(layer("GELU"), x) for x in ((32, 64), (16, 256, 768))],
    "dropout": [(layer("Dropout", 0.1), x) for x in ((32, 64), (16, 256, 768))],
    "lstm": [(layer("LSTM", 32, 64), (32, 16, 32)), (layer("LSTM", 256, 512), (64, 64, 256))],
    "gru": [(layer("GRU", 32, 64), (32, 16, 32)), (layer("GRU", 256, 512), (64, 64, 256))],
    "transformer_layer": [(encoder(64), (4, 16, 64)), (encoder(256), (16, 256, 256))],
    "cross_entropy": [
        (layer("CrossEntropyLoss"), (rows, classes), Labels(classes, (rows,)))
        for rows, classes in ((32, 10), (512, 32000))
    ],
}


def _first(outputs: Any) -> Any:
    return outputs[0] if isinstance(outputs, tuple) else outputs


def steps(build: Callable[[Any], Any], *inputs: Any) -> list[Callable[[], list[Any]]]:
    """PyTorch's step and ours. Each returns the output, then the gradients."""
    rng = np.random.default_rng(0)
    arrays = [
        rng.integers(0, x.below, x.shape)
        if isinstance(x, Labels)
        else rng.standard_normal(x, np.float32)
        for x in inputs
    ]
    theirs, ours = build(torch.nn), build(nn)
    ours.load_state_dict({name: x.numpy() for name, x in theirs.state_dict().items()})
    their_inputs = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    their_sources = [x for x in their_inputs if x.requires_grad] + list(theirs.parameters())
    our_inputs = [un.asarray(x) for x in arrays]
    watched = [x for x in our_inputs if x.dtype.kind == "f"]
    our_sources = watched + ours.parameters()
    with torch.no_grad():
        seed = rng.standard_normal(_first(theirs(*their_inputs)).shape, np.float32)
    their_seed, our_seed = torch.tensor(seed), un.asarray(seed)

    def pytorch_step() -> list[Any]:
        output = _first(theirs(*their_inputs))
        return [output.detach(), *torch.autograd.grad(output, their_sources, their_seed)]

    def unified_step() -> list[Any]:
        with gr.Tape() as tape:
            tape.watch(watched)
            output = _first(ours(*our_inputs))
        results = [output, *tape.gradient(output, our_sources, our_seed)]
        un.sync()
        return results

    return [pytorch_step, unified_step]


def milliseconds(name: str, case: tuple[Any, ...], seconds: float) -> list[float]:
    both = steps(*case)
    if name != "dropout":  # whose masks differ
        for theirs, ours in zip(*[step() for step in both], strict=True):
            tolerance = 1e-3 * float(theirs.abs().max())
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 0, tolerance, err_msg=name)
    return [1e3 * steady_seconds(step, seconds) for step in both]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(FAMILIES))
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing")
    options = parser.parse_args()
    if unknown := set(options.names) - set(FAMILIES):
        parser.error(f"there is no family named {min(unknown)}")
    print("| layer | small: PyTorch ms | ours | speed | large: PyTorch ms | ours | speed |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name in options.names or FAMILIES:
        times = [milliseconds(name, case, options.seconds) for case in FAMILIES[name]]
        cells = [f"{theirs:.3g} | {ours:.3g} | {theirs / ours:.2f}x" for theirs, ours in times]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
