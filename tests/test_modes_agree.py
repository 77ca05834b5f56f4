"""Generated programs give the same results, state and effects op by op, fused and traced.

Set PROGRAMS to try more of them than the few that the suite has time for.
"""

import functools
import os
import types
import warnings

import hypothesis
import hypothesis.strategies as st
import numpy as np

import gradients as gr
import unified as un
from tests.support import assert_close
from tests.table.control import python_cond, python_scan, python_while
from unified import nn, optim

PROGRAMS = int(os.environ.get("PROGRAMS", "8"))
OFFSET = 0.0  # a global that programs read


class World:
    """All that a program can read and change."""

    def __init__(self, compiled, flow):
        global OFFSET
        OFFSET = 0.0
        un.random.seed(0)
        self.compiled, self.flow = compiled, flow
        self.config = types.SimpleNamespace(scale=0.5, flag=True, limit=100.0)
        self.options, self.array = {"power": 2}, np.array([0.1, 0.2, 0.3])
        self.weight, self.total = un.Variable([0.3, -0.2, 0.5]), un.Variable([0.0] * 3, False)
        self.tensor = un.asarray([1.0, -1.0, 0.5])
        self.model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.4))
        self.optimizer = optim.SGD([self.weight], lr=0.1, momentum=0.5)
        self.calls, self.log = 0, []

    def state(self):
        return (self.weight, self.total, un.random.default_generator.state % 9973, self.calls)


def accumulate(world, x):
    world.total.assign(un.sin(world.total + x))
    return x + world.total


def decay(world, x):
    before = x * world.weight
    world.weight.assign(0.9 * world.weight + 0.1)
    return before + world.weight


def logged(world, x):
    un.callback(world.log.append, x)
    return x


def checked(world, x):
    un.check(x < world.config.limit, "too large")
    return x


def counted(world, x):
    world.calls += 1
    return x + 0.1 * world.calls


LEAVES = {
    "sin": lambda world, x: un.sin(3 * x),
    "softmax": lambda world, x: nn.softmax(x, -1) - x.mean(),
    "gather": lambda world, x: x[(un.argmax(x + un.arange(3) * 0.173) + un.arange(3)) % 3],
    "attribute": lambda world, x: x * world.config.scale,
    "item": lambda world, x: un.tanh(x) ** world.options["power"],
    "global": lambda world, x: x + OFFSET,
    "array": lambda world, x: x - world.array,
    "tensor": lambda world, x: x * world.tensor,
    "read": lambda world, x: un.tanh(x * world.weight),
    "random": lambda world, x: x * un.random.uniform(3) + un.random.normal(()),
    "model": lambda world, x: world.model(x),
    "accumulate": accumulate,
    "decay": decay,
    "logged": logged,
    "checked": checked,
}
UNTRACEABLE = {
    "counted": counted,
    "python if": lambda world, x: x if x[0] > 0.137 else -x,
}


def loop(max_steps):
    def run(world, x, fn):
        def step(state):
            return state[0] + 1, un.sin(fn(state[1]))

        return world.flow.while_loop(
            lambda state: state[0] < 2 + x[0] % 1.731, step, (0, x), max_steps
        )[1]

    return run


def scanned(world, x, fn):
    carry, ys = world.flow.scan(lambda y, shift: (un.sin(fn(y + shift)), y), x, x[:2])
    return carry + ys.mean(0)


def taped(world, x, fn):
    with gr.Tape() as tape:
        tape.watch(x)
        loss = un.sin(fn(x)).sum()
    dx, dw, dmodel = tape.gradient(loss, [x, world.weight, world.model], unconnected="zero")
    return un.tanh(dx + dw + sum(gradient.sum() for gradient in dmodel.values()))


def trained(world, x, fn):
    with gr.Tape() as tape:
        y = fn(x)
        loss = un.sin(y * world.weight).sum()
    world.optimizer.step(tape.gradient(loss, [world.weight]))
    return y


WRAPPERS = {
    "scan": scanned,
    "while": loop(4),
    "unbounded while": loop(None),
    "tape": taped,
    "train": trained,
    "jvp": lambda world, x, fn: un.tanh(sum(gr.jvp(fn, (x,), (world.tensor,)))),
    "vmap": lambda world, x, fn: un.vmap(fn)(un.stack([x, -x])).mean(0),
    "checkpoint": lambda world, x, fn: gr.checkpoint(fn)(x),
    "function": lambda world, x, fn: world.compiled(fn)(x),
}
PAIRS = {
    "then": lambda world, x, f, g: g(f(x)),
    "add": lambda world, x, f, g: f(x) + g(x),
    "flag": lambda world, x, f, g: f(x) if world.config.flag else g(x),
    "cond": lambda world, x, f, g: world.flow.cond(x[1] > 0.137, f, g, x),
}
STEPS = LEAVES | UNTRACEABLE | WRAPPERS | PAIRS


def built(tree, world):
    name, *children = tree
    step, parts = STEPS[name], [built(child, world) for child in children]
    return lambda x: step(world, x, *parts)


def names(tree):
    return {tree[0]}.union(*map(names, tree[1:]))


def trees(depth, without=()):
    def one_of(*steps):
        return st.sampled_from([name for name in steps if name not in without])

    if not depth:
        return st.tuples(one_of(*LEAVES, *LEAVES, *UNTRACEABLE))
    inner = trees(depth - 1, without)
    return st.tuples(one_of(*WRAPPERS), inner) | st.tuples(one_of(*PAIRS), inner, inner)


def move_global(world):
    global OFFSET
    OFFSET += 0.25


CHANGES = {
    "attribute": lambda world: setattr(world.config, "scale", world.config.scale - 0.3),
    "flag": lambda world: setattr(world.config, "flag", not world.config.flag),
    "limit": lambda world: setattr(world.config, "limit", 100.31 - world.config.limit),
    "item": lambda world: world.options.update(power=world.options["power"] + 1),
    "global": move_global,
    "array": lambda world: np.add(world.array, 0.5, out=world.array),
    "tensor": lambda world: setattr(world, "tensor", world.tensor * 0.5),
    "assign": lambda world: world.weight.assign([0.1, 0.7, -0.4]),
    "freeze": lambda world: world.model.freeze(),
    "eval": lambda world: world.model.train(not world.model.training),
    "layer": lambda world: setattr(world, "model", nn.Linear(3, 3)),
    "rate": lambda world: setattr(world.optimizer, "lr", 0.03),
    "seed": lambda world: un.random.seed(5),
}


def history(tree, changes, fuse=True, compiled=lambda fn: fn, flow=un):
    """What each call gives or raises, and the state and the log after it."""
    events, inputs = [], np.random.default_rng(0)
    with un.EagerContext(fuse=fuse), un.default_dtype(un.float64):
        world = World(compiled, flow)
        program = compiled(built(tree, world))
        for change in [[], *changes]:
            for name in change:
                CHANGES[name](world)
            for _ in range(4):  # the last ones are replays
                result, error = [], None
                try:
                    result = program(un.asarray(inputs.normal(size=3)))
                except un.Error as raised:
                    error = type(raised), raised.args[0]
                events.append((error, tuple(map(np.array, (result, *world.state(), world.log)))))
    return events


def assert_same(history, expected):
    for (error, values), (expected_error, references) in zip(history, expected, strict=True):
        assert error == expected_error
        assert_close(values, references, 1e-7)


@hypothesis.settings(max_examples=PROGRAMS)
@hypothesis.given(
    st.tuples(st.just("then"), trees(2), trees(1)),
    st.lists(
        st.sets(st.sampled_from(list(CHANGES)), min_size=3).map(sorted), min_size=1, max_size=2
    ),
)
def test_all_modes_agree(tree, changes):
    expected = history(tree, changes, fuse=False)
    assert_same(history(tree, changes), expected)
    must_replay = names(tree).isdisjoint(UNTRACEABLE)
    with warnings.catch_warnings(action="error" if must_replay else "ignore", category=UserWarning):
        assert_same(history(tree, changes, compiled=un.function), expected)


@hypothesis.settings(max_examples=PROGRAMS)
@hypothesis.given(st.tuples(st.just("tape"), trees(2, without={*UNTRACEABLE, "vmap", "checked"})))
def test_branches_and_loops_act_as_pythons_own(tree):
    scan = functools.partial(python_scan, stack=un.stack)
    python = types.SimpleNamespace(scan=scan, cond=python_cond, while_loop=python_while)
    assert_same(history(tree, []), history(tree, [], fuse=False, flow=python))
