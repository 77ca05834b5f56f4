"""Gives damaged files to the readers, with a cap on memory and time. Only our errors may come.

python -m tests.stress.fuzzing SEED COUNT
"""

import collections
import faulthandler
import functools
import json
import random
import resource
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

import unified as un
from tests.table import ROWS
from unified import nn, optim

SECONDS, BYTES = 20, 4 << 30
EXPORTABLE = [row for row in ROWS if row.name != "from_jax"]

ODD = json.loads(
    """[null, true, false, 0, 1, -1, 2, 7, 65, 1000000, 2147483648, 1099511627776,
    18446744073709551616, 1.0, 0.5, NaN, Infinity, "", "x", "batch", "F32", "BOOL", "\\ud800",
    [], {}, [0], [[]], [null], [-1, -1], ["batch"], [0, 18446744073709551616], [0, 0],
    [0, 4294967296, 4294967296], {"program": 0}, {"size": "batch ** 99 ** 99"},
    {"size": "batch * 99999999999"}, {"spec": ["float32", 65536, 65536, 65536]}]"""
)
ODD += [[1] * 100, "9" * 5000]


def places(value):
    """Each container in a piece of JSON, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutate(document, rng):
    found = list(places(document))
    attributes = [place for x, key in found if key == "attributes" for place in places(x[key])]
    if not found:
        return
    (container, key), (other, other_key) = (
        rng.choice(rng.choice([found, attributes or found])),
        rng.choice(found),
    )
    old, kind = container[key], rng.random()
    if kind < 0.15:
        del container[key]
    elif kind < 0.5:  # another part of the file, if possible of the same type
        alike = [x[k] for x, k in found if type(x[k]) is type(old)] + [other[other_key]]
        container[key] = json.loads(json.dumps(rng.choice(alike)))
    elif kind < 0.6 and type(old) is int:
        container[key] = old + rng.choice([-1, 1])
    else:
        container[key] = json.loads(json.dumps(rng.choice(ODD)))


def damaged(data, rng):
    """Checksums are mostly made to fit again, or the readers would stop at those."""
    end = 8 + int.from_bytes(data[:8], "little")
    if rng.random() < 0.15:
        at = rng.randrange(rng.choice([8, end, len(data)]))
        return data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.choice([1, 2, 10**9]) :]
    header, body = json.loads(data[8:end]), bytearray(data[end:])
    metadata = header["__metadata__"]
    if (inner := rng.choice([None, None, "unified", "unified.values", *["graph"] * 9])) in metadata:
        document = json.loads(metadata[inner])
        for _ in range(rng.randint(1, 2)):
            mutate(document, rng)
        metadata[inner] = json.dumps(document)
    if inner != "unified" and rng.random() < 0.9:
        metadata["unified"] = json.dumps({"version": 1, "complex128": ["more.z"]})
    if "graph" in metadata:
        metadata["graph_crc32"] = str(zlib.crc32(metadata["graph"].encode()))
    if inner not in metadata:
        if len(body) <= 8:
            mutate(header, rng)
        elif rng.random() < 0.3:
            at = rng.randrange(len(body) - 8)
            body[at : at + 8] = rng.choice([rng.randbytes(8), b"\xff" * 8])
        elif rng.random() < 0.3:  # a tensor becomes a plain value, or the reverse
            last = max(header.keys() - {"__metadata__"}, key=lambda x: header[x]["data_offsets"])
            name = rng.choice(sorted(header.keys() - {"__metadata__"}))
            header[name], header[last] = header[last], header[name]
            del body[header.pop(name)["data_offsets"][0] :]
            values = json.loads(metadata.get("unified.values", "{}"))
            metadata["unified.values"] = json.dumps(values | {name: rng.choice(ODD)})
        else:
            mutate(header, rng)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


def training_state():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    return {
        "model": model,
        "opt": optim.Adam(model),
        "lbfgs": optim.LBFGS(model),
        "numpy": np.random.default_rng(0),
        "scaler": optim.LossScaler(),
        "loader": un.data.Loader(np.zeros(4), 2),
        "generator": un.random.Generator(),
        "more": {"z": np.ones(2, complex), "none": un.zeros((0, 2)), "mask": np.ones(8, bool)},
        "notes": {"name": "run", "best": 0.5, "epoch": 3, "losses": [1.0, 2.0]},
    }


class Exported(nn.Module):
    def __init__(self):
        self.conv, self.table = nn.Conv1d(2, 2, 2), nn.Embedding(5, 2)

    def forward(self, x, ids):
        y = nn.max_pool1d(nn.dropout(self.conv(x)), 2).reshape(x.shape[0], -1) @ un.eye(4)
        total, rows = un.scan(lambda c, row: (c + row, un.tanh(c)), un.zeros(4), y)
        picked = un.cond(total.sum() > 0, un.cumsum, un.sort, self.table(ids)[:, 0])
        return {"rows": un.pad(rows, 1)[:, ::2], "picked": (un.tile(picked, 2), None)}


def main(seed, count, folder):
    rng, state, outcomes = random.Random(seed), training_state(), collections.Counter()
    checkpoints = un.Checkpoints(folder)
    path = Path(checkpoints.save(1, state).path)
    checkpoint = path.read_bytes()

    def exported(fn, specs):
        un.export(fn, path, specs)
        return path.read_bytes()

    @functools.cache
    def one_op(index):
        row = EXPORTABLE[index]
        return exported(row.function, [un.TensorSpec(x.shape, x.dtype) for x in row.inputs()])

    def attempt(name, data, read):
        path.write_bytes(damaged(data, rng))
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        try:
            read()
            outcomes[name, "read"] += 1
        except un.Error as error:
            outcomes[name, "MemoryError" if "MemoryError" in str(error) else "refused"] += 1

    specs = un.TensorSpec(("batch", 2, 5), un.float32), un.TensorSpec((3,), un.int64)
    model, load = exported(Exported(), specs), functools.partial(un.load_function, path)
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
    for _ in range(count):
        attempt("load", checkpoint, lambda: un.load(path))
        attempt("restore", checkpoint, lambda: un.restore(path, state, strict=rng.random() < 0.5))
        attempt("Checkpoints", checkpoint, lambda: checkpoints.restore(state))
        attempt("load_function", model, load)
        data = one_op(rng.randrange(len(EXPORTABLE)))
        for _ in range(4):
            attempt("load_function", data, load)
        state.update(training_state())
    for (name, outcome), times in sorted(outcomes.items()):
        print(name, outcome, times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]), int(sys.argv[2]), scratch)
