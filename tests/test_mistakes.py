"""What newcomers get wrong: each error names the cause, the user's line and the fix."""

import pickle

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
    ("x.size(0)", "number of elements", "x.shape[axis]"),
    ("y.long()", "no `long`", "x.astype(un.int64)"),
    ("x.eq(0)", "no `eq`", "x == y"),
    ("x.flip(1)", "no `flip`", "un.flip(x)"),
    ("x.split(2)", "not their size", "un.split(x, count, axis)"),
    ("x.max(1).values", "only the values", "argmax"),
    ("x.repeat(1, 4, 1)", "a count and an axis", "un.tile(x, (1, 4, 1))"),
    ("x.repeat(1, 4)", "a count and an axis", "un.tile(x, (1, 4))"),
    ("x.repeat(2, dim=0)", "no `dim`", "axis="),
    ("model[0].bias.data = x", "no `data`", "w.assign(value)"),
    ("un.Tensor([1.0, 2.0])", "only the type", "un.asarray"),
    ("un.Tensor(2, 3)", "only the type", "un.asarray"),
    ("un.min(x, x)", "an axis second", "un.minimum"),
    ("un.max(x, 0.0)", "an axis second", "un.maximum"),
    ("un.max(x, dim=0)", "no `dim`", "axis="),
    ("un.sum(x, y)", "not int64(4,)", "an axis is an integer"),
    ("un.concatenate([x, x], dim=1)", "no `dim`", "axis="),
    ("un.transpose(x, 0, 1)", "too many", "un.swapaxes"),
    ("un.linspace(0, 1, steps=5)", "no `steps`", "num="),
    ("un.bmm(x, x)", "no `bmm`", "x @ y"),
    ("un.long", "no `long`", "un.int64"),
    ("un.random.choice(3)", "no `choice`", "un.random.randint"),
    ("un.random.uniform(-1, 1)", "only a shape", "(high - low) * un.random.uniform"),
    ("un.random.normal(size=3)", "no `size`", "shape="),
    ("un.load('a', map_location='cpu')", "no `map_location`", "to_device"),
    ("un.data.Loader(x, pin_memory=True)", "Loader has no `pin_memory`", "delete it"),
    ("optim.AdamW(model, fused=True)", "AdamW has no `fused`", "delete it"),
    ("nn.functional.one_hot(y)", "no `one_hot`", "un.one_hot"),
    ("nn.utils.rnn.pad_sequence([x])", "no `utils`", "nn.pad_sequence"),
    (
        "optim.SGD(nn.Linear(3, 2)).step(tape.gradient(loss, model))",
        "made again",
        "optimizer again",
    ),
    ("nn.pad_sequence([x], length=3)", "does not fit length=3", "x[:3]"),
    ("nn.pad_sequence([x, y])", "[(4, 3), (4,)]", "only in their first axis"),
    ("nn.pad_sequence([y], padding_value=0.5)", "int64", "cannot be padded with 0.5"),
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


ARRAYS = {"m": np.arange(6.0).reshape(2, 3), "v": np.arange(3.0), "zero": np.array(0)}


def evaluated(code, xp):
    """From a string, since pytest rewrites the bytecode of an assertion."""
    names = {"xp": xp} | {name: xp.asarray(array) for name, array in ARRAYS.items()}
    exec(compile(f"for _ in range(20):\n {code}", "train.py", "exec"), names)
    return names["out"].tolist()


@pytest.mark.parametrize(
    ("code", "fix"),
    [
        ("out = m.repeat(3, 1)", r"axis=1.*un\.tile\(x, \(3, 1\)\)"),
        ("out = v.repeat(2)", r"axis=0.*un\.tile\(x, 2\)"),
        ("out = 1 + m.max(1)[0]", r"x\.max\(1\) alone"),
        ("out = xp.min(m, -1)[1]", r"x\.argmin\(-1\)"),
        ("_, out = xp.max(m, 1)", r"x\.argmax\(1\)"),
        ("out = xp.max(v, zero)", r"un\.maximum"),
    ],
)
def test_what_pytorch_reads_otherwise_warns_and_keeps_numpys_meaning(code, fix):
    with pytest.warns(UserWarning, match=fix) as caught:
        assert evaluated(code, un) == evaluated(code, np)
    assert [(x.filename, x.lineno) for x in caught] == [("train.py", 2)] * 20


@pytest.mark.parametrize(
    "code",
    [
        "m.repeat(3,axis=1)",
        "m.repeat(2,0)",
        "m.repeat(2,-1)",
        "m.repeat(2)",
        "m[None].repeat(2,1)",
        "v[:1].repeat(2)",
        "v.repeat([1,2,3])",
        "xp.repeat(v,2)",
        "m.max(axis=1)[0]",
        "m.max(0)[2]",
        "m.max(1)[:1]",
        "m.max(1)*1",
        "v*v.size",
        "xp.max(v,axis=zero)",
    ],
)
def test_what_only_numpy_can_mean_does_not_warn(code):
    assert evaluated(f"out = {code}", un) == evaluated(f"out = {code}", np)


def test_advice_leaves_functions_and_subclasses_as_they_were():
    class Tagged(un.Variable):
        pass

    tagged = Tagged(1.0)
    tagged.indices = [0]
    assert tagged.indices == [0] and not hasattr(tagged, "values")
    assert pickle.loads(pickle.dumps([un.sum, un.amax])) == [un.sum, un.max]


def test_advice_takes_no_name_away():
    x, layer = un.ones(3), nn.Linear(3, 2)
    assert not hasattr(x, "backward") and "backward" not in dir(x) and not hasattr(un, "tensor")
    assert layer.weight.requires_grad and "requires_grad" in dir(layer.weight)
    layer.half = 0.5
    assert layer.half == 0.5 and "half" in dir(layer)
    assert nn.ModuleDict({"half": layer}).half is layer
