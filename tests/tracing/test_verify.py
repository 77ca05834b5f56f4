import numpy as np
import pytest

import gradients as gr
import unified as un
from unified import nn, optim
from unified.core.op import OPS
from unified.core.program import Program
from unified.graph import passes


def test_a_training_step_passes_and_the_state_is_put_back():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.5))
    opt = optim.SGD(model, lr=0.1)

    def step(x):
        with gr.Tape() as tape:
            loss = model(x).sum()
        opt.step(tape.gradient(loss, model))
        return {"loss": loss, "name": "step"}

    variables = [*model.parameters(), un.random.default_generator.state, opt.steps]
    before = [x.tolist() for x in variables]
    un.verify(step, np.ones((2, 2), np.float32))
    un.verify(un.function(step), x=un.ones((2, 2)))
    assert [x.tolist() for x in variables] == before


def test_code_that_is_not_replayed_passes():
    un.verify(lambda x: un.log(x) if x < 0 else x, un.asarray(-1.0))


def test_python_randomness_is_located():
    rng, total = np.random.default_rng(0), un.Variable(0.0)

    def noisy(x):
        y = un.exp(x)
        z = y + rng.normal()
        total.assign(un.tanh(z))

    with pytest.raises(un.MismatchError, match=r"first op to differ is add.*a variable") as error:
        un.verify(noisy, un.zeros(()))
    assert error.value.line == f"{__file__}:{noisy.__code__.co_firstlineno + 2}"
    assert float(total) == 0


def test_a_faulty_pass_is_located(monkeypatch):
    def faulty(program):
        nodes = program.nodes
        if len(nodes) > 1:  # so only where ops are fused
            nodes = [n._replace(op=OPS["cos"]) if n.op is OPS["sin"] else n for n in nodes]
        return Program(program.specs, range(program.arity), nodes, program.outputs)

    monkeypatch.setattr(passes, "PASSES", (faulty,))
    with pytest.raises(un.MismatchError, match=r"is sin, which gives .* at index \(0,\)"):
        un.verify(lambda x: un.exp(un.sin(x * 2)), un.ones(13, un.float64))
