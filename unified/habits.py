"""Names that PyTorch, TensorFlow and JAX have and we do not. Using one says what to write."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NoReturn

from unified.core.errors import Error

_TAPE = "compute the loss inside `with gr.Tape() as tape:`, then call tape.gradient(loss, model)"
_NO_ZEROING = "gradients are returned and never stored, so there is nothing to zero; delete it"

# Each key lists the names that get the advice.
_TENSOR = {
    "backward grad grad_fn retain_grad": f"gradients come from a tape; {_TAPE}",
    "requires_grad requires_grad_": "call tape.watch(x), or use a un.Variable and its .trainable",
    "detach": "use un.stop_gradient(x)",
    "data": "use un.stop_gradient(x) for the value, and w.assign(value) to change a variable",
    "view view_as reshape_as": "use x.reshape(...)",
    "permute t": "use x.transpose(*axes), x.swapaxes(a, b) or x.T",
    "unsqueeze": "use x[:, None] or un.expand_dims(x, axis)",
    "expand expand_as": "use un.broadcast_to(x, shape)",
    "contiguous clone": "a tensor cannot change and has no strides; use x itself",
    "float double half long int bool type type_as": "use x.astype(un.float32), or another dtype",
    "to cpu cuda": "use x.to_device(device) or x.astype(dtype); x.numpy() works on any device",
    "dim": "use x.ndim",
    "numel": "use x.size",
    "clamp": "use x.clip(low, high)",
    "chunk": "use un.split(x, count, axis)",
    "gather": "use un.take_along_axis(x, indices, axis)",
    "masked_fill masked_fill_": "use x = un.where(mask, value, x)",
    "topk": "use un.top_k(x, k)",
    "norm": "use un.linalg.norm(x)",
    "add_ sub_ mul_ div_ copy_ fill_ zero_ clamp_ normal_ uniform_ assign_add assign_sub": (
        "a tensor cannot change; write x = x + y, or for a variable w += y or w.assign(value)"
    ),
    "abs cos exp log log1p matmul pow rsqrt sigmoid sin sort split sqrt square tanh tril triu": (
        "it is a function; use un.{name}(x)"
    ),
    "softmax log_softmax relu": "it is a function; use nn.{name}(x)",
}
_MODULE = {
    "zero_grad": _NO_ZEROING,
    "cpu cuda": "use model.to_device(device)",
    "float double half": "use model.astype(un.float32), or another dtype",
    "trainable_variables trainable_weights": "use model.parameters(), or pass the model itself",
}
_OPTIMIZER = {
    "zero_grad": _NO_ZEROING,
    "apply_gradients minimize": "use opt.step(tape.gradient(loss, model))",
}
_UNIFIED = {
    "tensor as_tensor from_numpy constant convert_to_tensor": "use un.asarray(values)",
    "no_grad inference_mode": "only a tape records, so just leave it; inside one, tape.paused()",
    "GradientTape Tape autograd": f"import gradients as gr, {_TAPE}",
    "grad value_and_grad jvp vjp jacobian hessian": "import gradients as gr, and use gr.{name}",
    "jit compile": "use un.function",
    "cat": "use un.concat",
    "clamp": "use un.clip",
    "gather": "use un.take or un.take_along_axis",
    "topk": "use un.top_k",
    "rand rand_like": "use un.random.uniform(shape)",
    "randn randn_like": "use un.random.normal(shape)",
    "randint bernoulli": "use un.random.{name}",
    "randperm": "use un.random.permutation(n)",
    "multinomial": "use un.random.categorical(logits)",
    "manual_seed": "use un.random.seed(n)",
    "softmax log_softmax relu": "use nn.{name}",
}
_RANDOM = {
    "rand random": "use un.random.uniform(shape)",
    "randn standard_normal": "use un.random.normal(shape)",
    "key PRNGKey split": "draws need no key; use un.random.seed(n), or un.random.Generator(n)",
}
_NN = {
    "utils": "to clip, use grads, norm = optim.clip_grad_norm(grads, max_norm)",
    "one_hot": "use un.one_hot",
    "Dense": "use nn.Linear(in_features, out_features)",
}
_OPTIM = {"lr_scheduler": "give the optimizer a schedule, as in lr=optim.cosine(1e-3, steps)"}
_DATA = {
    "DataLoader": "use un.data.Loader",
    "Dataset TensorDataset": "a Loader takes a tuple of arrays, or anything with len and indexing",
}


class MissingAttributeError(Error, AttributeError):
    """Another library's name for something that is done differently here."""


def _by_name(table: Mapping[str, str]) -> dict[str, str]:
    return {name: text.format(name=name) for names, text in table.items() for name in names.split()}


class _Missing:
    """Unlike a `__getattr__`, it slows no other look-up. An instance's own attribute hides it."""

    def __init__(self, name: str, advice: str) -> None:
        self.name, self.advice = name, advice

    def __get__(self, instance: Any, owner: type) -> NoReturn:
        raise MissingAttributeError(f"{owner.__name__} has no `{self.name}`: {self.advice}")


def _advise_class(kind: Any, table: Mapping[str, str]) -> None:
    def listed(self: Any) -> list[str]:  # so that no shell offers the missing names
        return [x for x in object.__dir__(self) if x not in advice or hasattr(self, x)]

    advice = _by_name(table)
    for name, text in advice.items():
        setattr(kind, name, _Missing(name, text))
    kind.__dir__ = listed


def _advise_module(module: ModuleType, table: Mapping[str, str]) -> None:
    def missing(name: str) -> NoReturn:
        if name in advice:
            raise MissingAttributeError(f"{module.__name__} has no `{name}`: {advice[name]}")
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    advice = _by_name(table)
    vars(module)["__getattr__"] = missing


def attach(un: ModuleType) -> None:
    """At run time, so that type checkers and editors still know that the names are missing."""
    _advise_class(un.Tensor, _TENSOR)
    _advise_class(un.nn.Module, _MODULE)
    _advise_class(un.optim.Optimizer, _OPTIMIZER)
    modules = {un: _UNIFIED, un.random: _RANDOM, un.nn: _NN, un.optim: _OPTIM, un.data: _DATA}
    for module, table in modules.items():
        _advise_module(module, table)
