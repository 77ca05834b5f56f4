import numpy as np
import pytest
import torch

import gradients as gr
import unified as un
from tests.support import assert_close
from unified import nn, optim

X, W = np.random.default_rng(0).normal(size=(2, 4, 4)).astype(np.float32)
FINE = np.float32([[1 + 2**-12]])  # 1 in both half precisions


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("order", ["tape outside", "tape inside", "all inside"])
def test_values_and_gradients_are_pytorchs_in_any_nesting(dtype, order, run):
    def loss_of(x, w):
        return (nn.linear(x, w) * X).sum()

    def step(x, w):
        tape, cast = gr.Tape(), un.autocast(getattr(un, dtype))
        outer, inner = (tape, cast) if order == "tape outside" else (cast, tape)
        with outer:
            with inner:
                tape.watch([x, w])
                loss = loss_of(x, w)
            if order == "all inside":
                return loss, *tape.gradient(loss, [x, w])
        return loss, *tape.gradient(loss, [x, w])

    x, w = (torch.tensor(x, requires_grad=True) for x in (X, W))
    with torch.autocast("cpu", getattr(torch, dtype)):
        loss = (torch.nn.functional.linear(x, w) * torch.tensor(X)).sum()
    loss.backward()
    ours = run(step, un.asarray(X), un.asarray(W))
    assert {x.dtype for x in ours} == {un.float32}
    # XLA may skip the rounding of a result that is widened again at once.
    assert_close(ours, (loss.detach(), x.grad, w.grad), 4 * float(un.finfo(getattr(un, dtype)).eps))


@pytest.mark.parametrize(
    "product",
    [
        lambda x, y: x @ y,
        lambda x, y: un.einsum("ij,jk", x, y),
        nn.linear,
        lambda x, y: nn.conv1d(x[None], y[None]),
        lambda x, y: nn.conv_transpose1d(x[None], y[None]),
        lambda x, y: un.vmap(lambda row: row @ y)(x),
        lambda x, y: un.scan(lambda carry, _: (carry @ y, None), x, None, length=2)[0],
        gr.checkpoint(lambda x, y: x @ y),
    ],
)
def test_operands_and_gradients_are_rounded(product, run):
    def both(x, y):
        with un.autocast(un.bfloat16):
            return gr.value_and_grad(lambda x: product(x, y).sum())(x)

    assert_close(run(both, FINE, FINE), (1, [[1]]), 0)
    assert float(product(un.asarray(FINE), un.asarray(FINE)).sum()) > 1


def test_a_traced_function_follows_the_mode_and_keeps_its_exact_parts(mode):
    @mode
    def squares(x):
        with un.autocast(enabled=False):
            exact = x @ x
        return x @ x, exact

    x, exact = un.asarray(FINE), FINE @ FINE
    for _ in range(3):
        assert_close(squares(x), (exact, exact), 0)
        with un.autocast(un.bfloat16):
            assert_close(squares(x), ([[1]], exact), 0)


def test_gradients_of_exact_products_stay_exact():
    w = un.Variable(FINE)
    with gr.Tape() as tape:
        loss = (FINE @ w).sum()
    with un.autocast(un.bfloat16):
        assert_close(tape.gradient(loss, w), FINE, 0)


def test_a_recomputation_has_the_precision_of_its_first_run(run):
    def gradient(x):
        with gr.Tape() as tape, un.autocast(un.bfloat16):
            tape.watch(x)
            y = gr.checkpoint(lambda x: x @ FINE)(x)
        return tape.gradient(y, x)

    assert_close(run(gradient, un.asarray(FINE)), [[1]], 0)


def test_forward_mode_is_rounded_only_inside_the_block():
    def tangent():
        return gr.jvp(lambda x: x @ FINE, (un.asarray(FINE),), (un.ones((1, 1)),))[1]

    with un.autocast(un.bfloat16):
        assert_close(tangent(), [[1]], 0)
    assert_close(tangent(), FINE, 0)


def test_other_dtypes_and_ops_are_left_alone():
    wide, whole = un.asarray(FINE, un.float64), un.asarray([[257]])
    with un.autocast(un.bfloat16):
        results = wide @ wide, whole @ whole, un.asarray(FINE) * 2
    assert_close(results, (FINE.astype(float) ** 2, [[257**2]], 2 * FINE), 0)
    for bad in (un.int8, "cuda"):
        with pytest.raises(un.DTypeError), un.autocast(bad):
            pass


def test_scaling_saves_gradients_that_float16_loses():
    w, scaler = un.Variable([[1.0]]), optim.LossScaler()
    with gr.Tape(persistent=True) as tape, un.autocast(un.float16):
        loss = (un.ones((1, 1)) @ w).sum() * 2.0**-30
    assert_close(tape.gradient(loss, w), [[0]], 0)
    assert_close(scaler.gradient(tape, loss, w), [[2.0**-30]], 0)


def test_the_scaler_skips_and_adapts_as_pytorchs(mode):
    w, twin = un.Variable(W), torch.tensor(W, requires_grad=True)
    opt, their_opt = optim.Adam([w], 0.1), torch.optim.Adam([twin], 0.1)
    scaler, theirs = optim.LossScaler(8, 4, 0.5, 2), torch.amp.GradScaler("cpu", 8, 4, 0.5, 2)

    @mode
    def step(factor):
        with gr.Tape() as tape:
            loss = (w * w).sum() * factor
        return scaler.step(opt, scaler.gradient(tape, loss, [w]))

    for factor in [1, 1, 1, np.inf, 1, np.nan, 1e38, 1, 1, 1]:
        assert bool(step(un.asarray(factor, un.float32))) == (factor == 1)
        their_opt.zero_grad()
        theirs.scale((twin * twin).sum() * factor).backward()
        theirs.step(their_opt)
        theirs.update()
        assert_close((w, scaler.scale), (twin.detach(), theirs.get_scale()), 1e-5)
