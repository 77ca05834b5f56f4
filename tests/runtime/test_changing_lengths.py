"""A loop under one tape whose length is new each time, as in an episode of REINFORCE."""

import numpy as np

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn


def test_a_new_length_compiles_only_the_ops_that_have_it_and_stays_right():
    random = np.random.default_rng(0)
    weight = un.Variable(random.normal(size=(2, 3)))
    for length in range(20, 27):
        states = random.normal(size=(length, 3))
        with un.counters() as counts:
            with gr.Tape() as tape:
                tape.watch(xs := un.asarray(states))
                ys = un.stack([un.tanh(nn.linear(xs[t], weight)) for t in range(length)])
            gradients = [x.numpy() for x in tape.gradient(ys, [weight, xs])]
        slopes = 1 - np.tanh(states @ weight.numpy().T) ** 2
        assert_close(tuple(gradients), (slopes.T @ states, slopes @ weight.numpy()), 1e-10)
    assert counts["launches"] > length  # op by op, by now
    assert counts["compiles"] < 10
