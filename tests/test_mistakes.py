"""What newcomers get wrong: each error names the cause, the user's line and the fix."""

import numpy as np
import pytest

import gradients as gr
import unified as un
from unified import nn, optim

SCRIPT = """
model = nn.Sequential(nn.Linear(3, 2))
opt = optim.SGD(model, lr=0.1)
x, y = un.ones((4, 3)), un.asarray([0, 1, 0, 1])
with gr.Tape() as tape:
    loss = nn.cross_entropy(model(x), y)
"""

MISTAKES = [  # code, cause, fix
    ("loss.backward()", "no `backward`", "tape.gradient(loss, model)"),
    ("model[0].weight.grad", "no `grad`", "tape.gradient(loss, model)"),
    ("opt.zero_grad()", "never stored", "delete it"),
    ("model.zero_grad()", "never stored", "delete it"),
    ("opt.apply_gradients([])", "no `apply_gradients`", "opt.step(tape.gradient"),
    ("opt.step()", "no gradient", "opt.step(tape.gradient(loss, model))"),
    ("opt.step(loss)", "takes gradients", "tape.gradient(loss, model)"),
    ("opt.step(model)", "takes gradients", "tape.gradient(loss, model)"),
    ("opt.step(gr.Tape().gradient(loss, model))", "no gradient", "inside `with gr.Tape()"),
    ("opt.step(tape.gradient(loss / 2, model))", "no gradient", "all of the loss inside"),
    ("un.zeros(3, 4)", "4 is not a dtype", "one tuple"),
    ("model.cuda()", "no `cuda`", "model.to_device"),
    ("x.requires_grad_()", "no `requires_grad_`", "tape.watch(x)"),
    ("x.detach()", "no `detach`", "un.stop_gradient(x)"),
    ("x.view(12)", "no `view`", "x.reshape"),
    ("x.exp()", "no `exp`", "un.exp(x)"),
    ("x.sum(dim=0)", "NumPy's keywords", "axis="),
    ("x[None].transpose(1, 2)", "an order for all axes", "swapaxes"),
    ("x.add_(1)", "cannot change", "x = x + y"),
    ("x[0] = 1", "cannot change", "x.at[key].set(value)"),
    ("model[0].weight = model[0].weight - 1", "is a variable", ".weight.assign(value)"),
    ("un.tensor([1.0])", "no `tensor`", "un.asarray"),
    ("un.no_grad()", "only a tape records", "tape.paused()"),
    ("un.grad(un.sin)", "no `grad`", "gr.grad"),
    ("un.random.PRNGKey(0)", "need no key", "un.random.seed"),
    ("nn.utils.clip_grad_norm_(model, 1)", "no `utils`", "optim.clip_grad_norm"),
    ("optim.lr_scheduler.StepLR(opt, 1)", "no `lr_scheduler`", "lr=optim.cosine"),
    ("un.data.DataLoader(x)", "no `DataLoader`", "un.data.Loader"),
    ("[tape.gradient(loss, model) for _ in 'ab']", "has given its gradient", "persistent=True"),
    ("tape.gradient(loss.item(), model)", "not float", "a tensor computed under the tape"),
    ("gr.grad(np.exp)(1.0)", "would cut the gradient", "un.exp"),
    ("gr.grad(un.square)(3)", "floating-point argument", "write 3.0 for 3"),
    ("gr.grad(un.square)(x)", "needs a scalar result", "gr.jacobian"),
    ("model(un.ones((4, 5)))", "float32(4, 5) and float32(2, 3)", "nn.Linear(5, 2)"),
    ("nn.Conv2d(3, 8, 3)(un.ones((2, 9, 9, 3)))", "for 3 channels", "un.moveaxis(x, -1, 1)"),
    ("nn.cross_entropy(model(x), y * 1.0)", "integer labels", "labels.astype(un.int64)"),
    ("nn.cross_entropy(x[None], y[None])", "(batch, classes, ...)", "moveaxis(logits, -1, 1)"),
    ("nn.mse_loss(x[:, :1], x[:, 0])", "float32(4, 1) and float32(4,)", "reshape one"),
    ("nn.ReLU(x)", "makes a layer", "nn.ReLU()(x)"),
    ("nn.CrossEntropyLoss(x, y)", "makes a layer", "nn.CrossEntropyLoss()("),
    ("nn.MSELoss()(x, x, reduction='sum')", "not to a call", "nn.MSELoss(reduction=...)"),
    ("nn.Dropout()(x, training=False)", "not to a call", ".eval()"),
    ("nn.Sequential(nn.ReLU)", "the class ReLU", "ReLU()"),
    ("nn.Sequential([model])", "one by one", "*layers"),
    ("if x > 0: pass", "not one number", "any or all"),
    ("un.vmap(lambda v: v if v.sum() > 0 else -v)(x)", "a value for each example", "un.where"),
    ("un.save(model, 'model.safetensors')", "got Sequential", "the path comes first"),
]


@pytest.mark.parametrize(("code", "cause", "fix"), MISTAKES, ids=[row[0] for row in MISTAKES])
def test_the_error_names_cause_line_and_fix(code, cause, fix):
    names = {"np": np, "gr": gr, "un": un, "nn": nn, "optim": optim}
    exec(SCRIPT, names)
    with pytest.raises(un.Error) as caught:
        exec(compile(f"\n\n{code}", "train.py", "exec"), names)
    message = str(caught.value)
    assert cause in message and fix in message
    assert message.endswith("(at train.py:3)")


def test_a_transpose_that_pytorch_reads_otherwise_warns():
    with pytest.warns(UserWarning, match=r"changes nothing.*swapaxes\(0, 1\)") as caught:
        assert un.ones((4, 3)).transpose(0, 1).shape == (4, 3)
    assert caught[0].filename == __file__


def test_advice_takes_no_name_away():
    x, layer = un.ones(3), nn.Linear(3, 2)
    assert not hasattr(x, "backward") and "backward" not in dir(x) and not hasattr(un, "tensor")
    assert layer.weight.requires_grad and "requires_grad" in dir(layer.weight)
    layer.half = 0.5
    assert layer.half == 0.5 and "half" in dir(layer)
    assert nn.ModuleDict({"half": layer}).half is layer
