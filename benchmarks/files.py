"""The loader, and saving and loading 1 GB, beside PyTorch: `python -m benchmarks.files`."""

import argparse
import importlib
import os
import statistics
import tempfile
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks import files, process  # as `files`, these functions can be imported by a child
from benchmarks.measure import peak_memory_mb, steady_seconds

FRAMEWORKS = ("unified", "torch")
WIDTH, LAYERS = 2048, 20  # with Adam's two averages, 1.007 GB
STATE_MB = 3 * LAYERS * WIDTH * WIDTH * 4 / 1e6


class Samples:
    """Images that are flipped and normalised one by one."""

    def __init__(self, count: int, side: int) -> None:
        self.count = count
        self.images = np.random.default_rng(0).integers(256, size=(64, 3, side, side), dtype="u1")

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        return self.images[index % 64, ..., ::-1].astype(np.float32) / 255, index % 10


class SlowSamples(Samples):
    """With Python's work for each, as in tokenising."""

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        return super().__getitem__(sum(i * i for i in range(5000)) + index)


def columns(count: int, *shape: int) -> tuple[np.ndarray, np.ndarray]:
    return np.random.default_rng(0).random((count, *shape), np.float32), np.arange(count) % 10


LOADERS = {  # the data set, the batch size, and the number of workers
    "columns, 32 x 64": (partial(columns, 8192, 64), 32, 0),
    "columns, 128 x 3 x 64 x 64": (partial(columns, 4096, 3, 64, 64), 128, 0),
    "samples, 64 x 3 x 32 x 32": (partial(Samples, 4096, 32), 64, 0),
    "slow samples, 64 x 3 x 32 x 32, 2 workers": (partial(SlowSamples, 2048, 32), 64, 2),
    "samples, 32 x 3 x 224 x 224, 2 workers": (partial(Samples, 512, 224), 32, 2),
}


def batch_us(name: str, framework: str) -> float:
    """A batch's share of a shuffled epoch, once any workers have started."""
    make, batch_size, workers = LOADERS[name]
    data, library = make(), importlib.import_module(framework)
    if framework == "unified":
        loader = library.data.Loader(data, batch_size, shuffle=True, num_workers=workers)
    else:
        if isinstance(data, tuple):
            data = library.utils.data.TensorDataset(*map(library.from_numpy, data))
        loader = library.utils.data.DataLoader(
            data, batch_size, shuffle=True, num_workers=workers, persistent_workers=bool(workers)
        )
    return 1e6 * steady_seconds(lambda: sum(1 for _ in loader), 0.5) / len(loader)


def file_cost(action: str, framework: str, path: str) -> tuple[float, float]:
    """Median seconds, and the peak memory above the imports as a multiple of the state."""
    library = importlib.import_module(framework)
    imported_mb = peak_memory_mb()
    run = (unified_actions if framework == "unified" else torch_actions)(library, action, path)
    times = []
    for _ in range(7):
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return statistics.median(times), (peak_memory_mb() - imported_mb) / STATE_MB


def unified_actions(un: Any, action: str, path: str) -> Any:
    if action == "load":
        return partial(un.load, path)
    model = un.nn.Sequential(*[un.nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(LAYERS)])
    state = {"model": model, "opt": un.optim.Adam(model)}
    return partial(getattr(un, action), path, state)


def torch_actions(torch: Any, action: str, path: str) -> Any:
    if action == "load":
        return partial(torch.load, path)
    model = torch.nn.Sequential(*[torch.nn.Linear(WIDTH, WIDTH, False) for _ in range(LAYERS)])
    opt = torch.optim.Adam(model.parameters())
    for param in model.parameters():  # one at a time, so that gradients do not add to the peak
        param.grad = param.detach()
        opt.step()
        param.grad = None

    def save() -> None:
        with open(path, "wb") as file:
            torch.save({"model": model.state_dict(), "opt": opt.state_dict()}, file)
            file.flush()
            os.fsync(file.fileno())  # as un.save does

    def restore() -> None:
        saved = torch.load(path)
        model.load_state_dict(saved["model"])
        opt.load_state_dict(saved["opt"])

    return save if action == "save" else restore


def measured(function: Any, *args: Any) -> Any:
    outcome = process.call(function, *args)
    if outcome.status != "ok":
        raise SystemExit(f"{args}: {outcome.reason}\n{outcome.log}")
    return outcome.value


def report_loaders() -> None:
    print("| batch | Unified, us | PyTorch, us | ratio |\n|---|---|---|---|")
    for name in LOADERS:
        ours, theirs = (measured(files.batch_us, name, framework) for framework in FRAMEWORKS)
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |", flush=True)


def report_files() -> None:
    print("| 1 GB | Unified, s | PyTorch, s | ratio | Unified, memory | PyTorch, memory |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for action in ("save", "restore", "load"):
            (ours, our_memory), (theirs, their_memory) = (
                measured(files.file_cost, action, name, f"{folder}/{name}") for name in FRAMEWORKS
            )
            times = f"{ours:.2f} | {theirs:.2f} | {theirs / ours:.2f}"
            print(f"| {action} | {times} | {our_memory:.2f}x | {their_memory:.2f}x |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["loader", "files"])
    only = parser.parse_args().only
    if only != "files":
        report_loaders()
    if only != "loader":
        report_files()
