"""A function with a gradient of the user's own."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import unified as un
from gradients.backward import Gradients, fit
from gradients.forward import ForwardContext
from gradients.joint import Flags
from gradients.record import is_tracked
from gradients.recorder import Recorder
from gradients.registry import registry
from gradients.rules.markers import check_outsiders
from unified.control.body import Body
from unified.core import nest
from unified.core.context import AbstractContext, contexts
from unified.core.convert import as_tensor, beside
from unified.core.dtypes import FLOAT
from unified.core.errors import ArgumentError, DTypeError, ShapeError, TraceError, user_line
from unified.core.op import Attrs, Op
from unified.core.pairing import pairs
from unified.core.program import Program
from unified.core.tensor import Tensor
from unified.nn.module import as_module
from unified.ops.markers import CUSTOM_CLOSURE, CUSTOM_PROGRAM
from unified.tracing.context import TracingContext
from unified.tracing.vmap import BatchContext
from unified.tracing.watcher import Watcher


def custom_gradient(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function that returns `(result, backward)`, and gives `result` that gradient.

    `backward` takes the result's gradient (or one argument for each item, if the result is a
    tuple) and returns a gradient, or None, for each positional argument. It is called on each
    backward pass, and higher derivatives differentiate it and what it closes over.

    Under `vmap` and `jvp`, in a loop's body and in a symbolic trace, `backward` is traced when the
    function is called, and so cannot look at values.
    """
    if not callable(fn):
        raise DTypeError(f"custom_gradient needs a function, not {type(fn).__name__}")
    name = getattr(fn, "__name__", type(fn).__name__)

    @functools.wraps(fn, updated=())
    def with_gradient(*args: Any, **kwargs: Any) -> Any:
        nests = [_with_parameters(x) for x in args]
        arguments = [as_tensor(x) for x in nest.flatten(nests)[0] if _is_inexact(x)]
        with _Outsiders(arguments) as outsiders:
            returned = fn(*args, **kwargs)
            if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
                raise DTypeError(f"with custom_gradient, {name} must return (result, backward)")
            leaves, structure = nest.flatten(returned[0])
            leaves = [as_tensor(x) if isinstance(x, _ARRAYS) else x for x in leaves]
        results = list(filter(_is_inexact, leaves))
        if results:
            backward = _Backward(name, returned[1], nests, leaves, structure)
            outputs = iter(_attach(backward, arguments, outsiders.besides(results), results))
            leaves = [next(outputs) if _is_inexact(x) else x for x in leaves]
        return nest.unflatten(structure, leaves)

    return with_gradient


_ARRAYS = (Tensor, np.ndarray, np.generic, float)


def _is_inexact(x: Any) -> bool:
    return isinstance(x, Tensor) and x.spec.kind >= FLOAT


def _with_parameters(argument: Any) -> Any:
    """Nested as its gradient is: a module becomes a dict of its parameters."""
    leaves, structure = nest.flatten(argument)
    leaves = [x if (module := as_module(x)) is None else module.parameter_dict() for x in leaves]
    return nest.unflatten(structure, leaves)


class _Outsiders(AbstractContext):
    """Notes the tensors that a function computes with, and neither was given nor made."""

    def __init__(self, arguments: Sequence[Tensor]) -> None:
        self._known = {x.serial for x in arguments}
        self._found: dict[int, Tensor] = {}

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        outputs, rule = self.parent.execute(op, inputs, attrs), registry.rules.get(op)
        self.besides([x for i, x in enumerate(inputs) if rule is None or rule.vjp(i)])
        self._known.update(x.serial for x in outputs)
        return outputs

    def besides(self, used: Sequence[Tensor]) -> list[Tensor]:
        """All of them, if it uses these tensors too."""
        for x in used:
            if x.serial not in self._known and x.spec.kind >= FLOAT:
                self._found[x.serial] = x
        return list(self._found.values())


class _Backward:
    """The user's function, between flat lists of tensors. It keeps their specs only."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        arguments: list[Any],
        results: list[Any],
        structure: nest.Structure,
    ) -> None:
        self._function, self._structure = function, structure
        self._what, self._line = f"the backward function of {name}", user_line()
        leaves, outline = nest.flatten(arguments)
        specs = [x.spec if _is_inexact(x) else None for x in leaves]
        self._arguments = nest.unflatten(outline, specs)
        self._results = [x.spec if _is_inexact(x) else None for x in results]

    def __call__(self, arrived: Gradients, need: Flags) -> list[Tensor | None]:
        """Users see complex gradients as a tape gives them, which is conjugate to a rule's."""
        count = len(list(filter(None, nest.flatten(self._arguments)[0])))
        check_outsiders(need[count : len(need) - len(arrived)], self._line)
        given, leaves = iter(arrived), list[Tensor | None]()
        for spec in self._results:
            g = next(given) if spec else None
            leaves.append(spec and (un.zeros(spec.shape, spec.dtype) if g is None else un.conj(g)))
        gradient = nest.unflatten(self._structure, leaves)
        spread = isinstance(gradient, tuple | list) and _takes(self._function, len(gradient))
        returned = self._function(*gradient) if spread else self._function(gradient)
        found = [pair for pair in self._matched(returned) if pair[0]]
        return [
            self._fitted(g, spec) if needed and g is not None else None
            for (spec, g), needed in zip(found, need, strict=False)
        ]

    def _matched(self, returned: Any) -> list[tuple[Any, Any]]:
        arguments = self._arguments
        is_one = len(arguments) == 1 and isinstance(arguments[0], tuple | list)
        gradients = returned if isinstance(returned, tuple | list) and not is_one else [returned]
        if len(gradients) != len(arguments):  # the others, such as `self`, may be left out
            arguments = [x for x in arguments if any(nest.flatten(x)[0])]
        if len(gradients) != len(arguments):
            raise ArgumentError(
                f"{self._what} returned {len(gradients)} gradients for {len(self._arguments)} "
                "arguments; return one for each, with None where there is none",
                self._line,
            )
        return list(pairs(arguments, gradients, f"what {self._what} returned", lambda g: g is None))

    def _fitted(self, given: Any, spec: un.TensorSpec) -> Tensor:
        gradient = beside(given, Tensor(spec, None))
        if gradient.shape != spec.shape:
            raise ShapeError(
                f"{self._what} returned {gradient.spec} for an argument of {spec}; a gradient has "
                "its argument's shape, so sum over any axes that were broadcast",
                self._line,
            )
        return fit(un.conj(gradient), spec, CUSTOM_CLOSURE)


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def _attach(
    backward: _Backward, arguments: list[Tensor], outsiders: list[Tensor], results: list[Tensor]
) -> Sequence[Tensor]:
    """The results again, as outputs of an op whose gradient is `backward`."""
    stack = contexts()
    if any(isinstance(x, BatchContext | ForwardContext | TracingContext) for x in stack):
        return _attach_traced(backward, arguments, outsiders, results)
    outputs = CUSTOM_CLOSURE.apply(
        *arguments, *outsiders, *results, arguments=len(arguments), results=len(results)
    )
    last = outputs[-1].serial
    for context in stack:
        if isinstance(context, Watcher):
            context.differentiable = False  # a replay would hand no closure to a tape outside
        elif isinstance(context, Recorder) and is_tracked(key := context.slots.get(last)):
            context.closures[key] = backward
    return outputs


def _attach_traced(
    backward: _Backward, arguments: list[Tensor], outsiders: list[Tensor], results: list[Tensor]
) -> Sequence[Tensor]:
    program: Program | str
    given, residuals = (True,) * len(arguments), list[Tensor]()
    try:
        with Body(x.spec for x in results) as body:
            found = backward(body.parameters, (*given, *[False] * len(results)))
        if body.written:
            raise TraceError("it assigns a variable or draws random numbers")
        given = tuple(g is not None for g in found)
        gradients = [g for g in found if g is not None]
        body.close(gradients)
        program, residuals = body.program(body.parameters + body.outside, gradients), body.outside
    except TraceError as error:  # which matters only if a gradient is asked for
        program = str(error)
    inputs = [*arguments, *outsiders, *residuals, *results]
    return CUSTOM_PROGRAM.apply(*inputs, given=given, results=len(results), backward=program)
