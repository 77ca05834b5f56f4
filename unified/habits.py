"""Names and arguments that other libraries have and we do not. Using one says what to write."""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NoReturn, TypeVar, cast

from unified.core.errors import DTypeError, Error

F = TypeVar("F", bound=Callable[..., Any])

_TAPE = "compute the loss inside `with gr.Tape() as tape:`, then call tape.gradient(loss, model)"
_NO_ZEROING = "gradients are returned and never stored, so there is nothing to zero; delete it"
_ONE_RESULT = "max, min and sort give only the values, and argmax, argmin and argsort the indices"

_DTYPES = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "long": "int64",
    "int": "int32",
}

# Each key lists the names that get the advice. PyTorch has these as methods and as functions.
_SPELLINGS = {
    "eq ne lt le gt ge": "an operator, such as x == y or x < y",
    "add sub mul div neg": "an operator, such as x * y or -x",
    "mm bmm": "x @ y",
    "lerp": "x + weight * (y - x)",
    "unsqueeze": "x[:, None] or un.expand_dims(x, axis)",
    "repeat_interleave": "un.repeat(x, count, axis)",
    "index_select": "un.take(x, indices, axis)",
    "scatter scatter_ index_put": "x = x.at[rows, columns].set(values), or un.one_hot",
    "scatter_add scatter_add_ index_add index_add_": "x = x.at[key].add(values)",
    "masked_fill masked_fill_": "x = un.where(mask, value, x)",
    "masked_select": "x[mask]",
    "unbind": "un.unstack(x, axis)",
    "chunk": "un.split(x, count, axis)",
    "norm": "un.linalg.norm(x)",
}
_FUNCTIONS = """
    abs acos asin atan ceil cos cosh erf exp expm1 flip floor isfinite isinf isnan log log10 log1p
    log2 logsumexp matmul maximum median minimum pow quantile reciprocal roll rsqrt sigmoid sign sin
    sinh sqrt square tan tanh tile tril triu unique
"""
_TENSOR = {
    **{name: f"use {code}" for name, code in _SPELLINGS.items()},
    "values indices": _ONE_RESULT,
    "new_zeros new_ones new_full new_empty new_tensor": (
        "use un.zeros(shape, x.dtype), or un.ones, un.full or un.asarray"
    ),
    "split": "use un.split(x, count, axis), which takes the number of parts and not their size",
    "sort": "use un.sort(x) for the values, and x.argsort() for the indices",
    "backward grad grad_fn retain_grad": f"gradients come from a tape; {_TAPE}",
    "requires_grad requires_grad_": "call tape.watch(x), or use a un.Variable and its .trainable",
    "detach": "use un.stop_gradient(x)",
    "data": "use un.stop_gradient(x) for the value, and w.assign(value) to change a variable",
    "view view_as reshape_as": "use x.reshape(...)",
    "permute t": "use x.transpose(*axes), x.swapaxes(a, b) or x.T",
    "expand expand_as": "use un.broadcast_to(x, shape)",
    "contiguous clone": "a tensor cannot change and has no strides; use x itself",
    **{name: f"use x.astype(un.{dtype})" for name, dtype in (_DTYPES | {"bool": "bool"}).items()},
    "type type_as": "use x.astype(dtype)",
    "to cpu cuda": "use x.to_device(device) or x.astype(dtype); x.numpy() works on any device",
    "dim": "use x.ndim",
    "numel": "use x.size",
    "clamp": "use x.clip(low, high)",
    "gather": "use un.take_along_axis(x, indices, axis)",
    "topk": "use un.top_k(x, k)",
    "add_ sub_ mul_ div_ copy_ fill_ zero_ clamp_ normal_ uniform_ assign_add assign_sub": (
        "a tensor cannot change; write x = x + y, or for a variable w += y or w.assign(value)"
    ),
    _FUNCTIONS: "it is a function; use un.{name}(x)",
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
    **{name: f"use {code}" for name, code in _SPELLINGS.items()},
    **{name: f"use un.{dtype}" for name, dtype in _DTYPES.items()},
    "FloatTensor LongTensor": "use un.asarray(values, dtype)",
    "cuda": 'an accelerator is the default if there is one; see un.devices() and un.device("gpu")',
    "distributions": "draw with un.random; nn.log_softmax or a formula gives the log-probability",
    "utils": "use un.data.Loader for batches, and gr.checkpoint to recompute",
    "permute": "use un.transpose(x, axes)",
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
    "choice": (
        "index with un.random.randint(0, n, shape), or with un.random.permutation(n)[:k] for no "
        "repeats; un.random.categorical(logits) draws with weights"
    ),
    "shuffle": "use x = un.random.permutation(x)",
    "integers": "use un.random.randint(low, high, shape)",
    "default_rng RandomState": "use un.random.Generator(seed)",
    "randn standard_normal": "use un.random.normal(shape)",
    "key PRNGKey split": "draws need no key; use un.random.seed(n), or un.random.Generator(n)",
}
_NN = {
    "utils": (
        "to clip, use grads, norm = optim.clip_grad_norm(grads, max_norm); to pad, "
        "nn.pad_sequence; in place of packing, give a recurrent layer lengths="
    ),
    "one_hot": "use un.one_hot",
    "Dense": "use nn.Linear(in_features, out_features)",
}
_FUNCTIONAL = {"one_hot": "use un.one_hot"}
_OPTIM = {"lr_scheduler": "give the optimizer a schedule, as in lr=optim.cosine(1e-3, steps)"}
_DATA = {
    "DataLoader": "use un.data.Loader",
    "Dataset TensorDataset": "a Loader takes a tuple of arrays, or anything with len and indexing",
}
_KEYWORDS = {
    "dim dims keepdim start_dim end_dim": "it takes NumPy's keywords, such as axis= and keepdims=",
    "unbiased": "use correction=1 for the unbiased estimate; the default is 0",
    "size": "use shape=",
    "steps": "use num=",
    "generator": "call a un.random.Generator's own method, or give a Loader seed=",
    "fused foreach capturable": "a step is always one fused program; delete it",
    "pin_memory persistent_workers worker_init_fn": "the loader sees to that itself; delete it",
    "prefetch_factor": "use prefetch=",
    "sampler": "use shuffle=True, or give lists of indices as batch_sampler=",
    "map_location": "delete it, and move the model with model.to_device(device)",
    "weights_only": "no file holds a pickle; delete it",
}
# By function, for any other call that does not fit its signature.
_USAGE = {
    "permute_dims": "give the new order of all axes as one tuple; un.swapaxes exchanges two",
    "repeat": "it takes a count and an axis; PyTorch's repeat is un.tile(x, counts)",
    "uniform": "it takes only a shape; write low + (high - low) * un.random.uniform(shape)",
    "normal": "it takes only a shape; write mean + std * un.random.normal(shape)",
}
# PyTorch has these names with other arguments. A wrapper costs 0.1 us, so elementwise ops get none.
_EXPLAINED = """
    all any argmax argmin argsort concat count_nonzero cumprod cumsum flatten flip linspace load
    logsumexp mean median permute_dims prod quantile roll sort split squeeze stack std sum top_k var
"""


class MissingAttributeError(Error, AttributeError):
    """Another library's name for something that is done differently here."""


def _by_name(table: Mapping[str, str]) -> dict[str, str]:
    return {name: text.format(name=name) for names, text in table.items() for name in names.split()}


class _Missing:
    """Unlike a `__getattr__`, it slows no other look-up. An instance's own attribute hides it."""

    def __init__(self, name: str, advice: str) -> None:
        self.name, self.advice = name, advice

    def __get__(self, instance: Any, owner: type) -> Any:
        raise MissingAttributeError(f"{owner.__name__} has no `{self.name}`: {self.advice}")


class _MissingSlot(_Missing):
    """For a class with slots, where Python would call `p.data = v` read-only and say no more."""

    def __get__(self, instance: Any, owner: type) -> Any:
        own = getattr(instance, "__dict__", ())  # of a subclass's instance
        return vars(instance)[self.name] if self.name in own else super().__get__(instance, owner)

    def __set__(self, instance: Any, value: Any) -> None:
        if not hasattr(instance, "__dict__"):
            super().__get__(instance, type(instance))
        vars(instance)[self.name] = value


def explain(function: Callable[..., Any], args: Any, keywords: Mapping[str, Any]) -> None:
    """Raise if these arguments do not fit the function, and we know what was meant."""
    signature, known = inspect.signature(function), _by_name(_KEYWORDS)
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        name = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]
        for key in keywords:
            if key in known and key not in signature.parameters:
                raise DTypeError(f"{name} has no `{key}`: {known[key]}") from None
        if name in _USAGE:
            raise DTypeError(f"{name}: {error}; {_USAGE[name]}") from None


def explained(function: F) -> F:
    """`function`, with advice in place of Python's error for another library's arguments."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except TypeError:
            explain(function, args, keywords)
            raise

    return cast(F, call)


def wrap_functions(un: ModuleType, special: Mapping[Any, Any]) -> None:
    """Only the public names are wrapped, so the library's own calls pay nothing."""
    functions = [getattr(un, name) for name in _EXPLAINED.split()]
    wrappers = {function: explained(function) for function in functions} | dict(special)
    for name, value in list(vars(un).items()):
        if inspect.isfunction(value) and value in wrappers:
            wrappers[value].__module__ = un.__name__  # where pickle finds it
            setattr(un, name, wrappers[value])


def _advise_class(kind: Any, table: Mapping[str, str]) -> None:
    def listed(self: Any) -> list[str]:  # so that no shell offers the missing names
        return [x for x in object.__dir__(self) if x not in advice or hasattr(self, x)]

    advice = _by_name(table)
    for name, text in advice.items():
        setattr(kind, name, (_Missing if kind.__dictoffset__ else _MissingSlot)(name, text))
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
    for module, table in (modules | {un.nn.functional: _FUNCTIONAL}).items():
        _advise_module(module, table)
    for kind in (un.data.Loader, *_subclasses(un.optim.Optimizer)):
        if "__init__" in vars(kind):
            kind.__init__ = explained(kind.__init__)


def _subclasses(kind: Any) -> list[Any]:
    return [x for child in kind.__subclasses__() for x in (child, *_subclasses(child))]
