"""`un.cond`, `un.while_loop` and `un.scan`.

Each call traces its functions, in every mode, so Python state that they read is never stale.
The variables that they assign become carries or outputs of the op, and are written after it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from unified.control.apply import run_cond, run_scan, run_while
from unified.control.body import Body
from unified.control.nests import Flat, matched
from unified.core import nest
from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import NUMBER_KINDS, bool_
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.program import Program
from unified.core.sizes import as_count
from unified.core.spec import TensorSpec, spec_of
from unified.core.tensor import Tensor
from unified.core.variable import Variable, turn_for
from unified.ops.checks import check
from unified.ops.creation import astype
from unified.ops.shape import reshape

_FLAG = spec_of((), bool_)


def cond(
    pred: TensorLike, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """`if_true(*operands)` if the scalar `pred` is true, and otherwise `if_false(*operands)`.

    Both are traced, and must return the same nest, shapes and dtypes. Only one runs.
    """
    _require_callable("cond", if_true, if_false)
    predicate = _as_flag(pred, "cond's predicate")
    leaves, structure = nest.flatten(operands)
    inputs = {i: as_tensor(x) for i, x in enumerate(leaves) if _is_data(x)}
    bodies, returned = [], []
    for branch in (if_true, if_false):
        with Body(x.spec for x in inputs.values()) as body:
            passed = dict(enumerate(leaves)) | dict(zip(inputs, body.parameters, strict=True))
            returned.append(Flat(branch(*nest.unflatten(structure, list(passed.values())))))
        bodies.append(body)
    complaint = "cond's branches must agree, but if_true returns {} and if_false returns {}"
    results = matched(returned[0], returned[1], complaint)
    for body, tensors in zip(bodies, results, strict=True):
        body.close(tensors)
    outside = list({x.serial: x for body in bodies for x in body.outside}.values())
    written = list({variable: None for body in bodies for variable in body.written})
    first, second = (
        body.program(body.parameters + outside, [*tensors, *written])
        for body, tensors in zip(bodies, results, strict=True)
    )
    with turn_for(written, first.has_effects or second.has_effects):
        outputs = run_cond(predicate, first, second, [*inputs.values(), *_values(outside)])
        _assign(written, outputs[len(results[0]) :])
    return returned[0].nested(outputs)


def _is_data(operand: Any) -> bool:
    """Anything else, such as a module or a variable, reaches the branches as it is."""
    is_array = hasattr(operand, "__array__") and not isinstance(operand, Variable)
    return is_array or type(operand) in NUMBER_KINDS


def scan(
    fn: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `carry, y = fn(carry, x)` for each `x` along the first axis of `xs`.

    Returns the last carry and the stacked `y`s. All three may be nests; `xs` may be None if
    `length` is given. With `reverse`, it goes from the end; each `y` keeps the place of its `x`.
    """
    _require_callable("scan", fn)
    carry, sequence = Flat(init), Flat(xs)
    stacks = sequence.tensors()
    length = _common_length(stacks, length)

    def step(state: Any, slices: Sequence[Tensor]) -> tuple[Any, Any]:
        result = fn(state, sequence.nested(slices))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise DTypeError(
                f"scan's function must return a pair (carry, y), not {Flat(result)}; y may be None"
            )
        return result[0], result[1]

    loop = _trace_loop("scan", step, carry, [spec_of(x.shape[1:], x.dtype) for x in stacks])
    program = loop.program(
        [*loop.parameters, *loop.written, *loop.extras], [*loop.results, *loop.written, *loop.ys]
    )
    with turn_for(loop.written, program.has_effects):
        state = loop.initial + _values(loop.written)
        outputs = run_scan(program, state, stacks, _values(loop.fixed), length, bool(reverse))
        _assign(loop.written, outputs[len(loop.initial) :])
    return carry.nested(outputs), loop.returned.nested(outputs[len(state) :])


def while_loop(
    test: Callable[[Any], TensorLike],
    body: Callable[[Any], Any],
    init: Any,
    max_steps: int | None = None,
) -> Any:
    """Starting from `init`, runs `carry = body(carry)` while `test(carry)`, and returns the carry.

    It raises `CheckError` if `test` still holds after `max_steps`. Up to a bound of 128, a tape
    saves what every step needs; otherwise the gradient computes steps again from a few states.
    """
    _require_callable("while_loop", test, body)
    if max_steps is not None:
        max_steps = as_count(max_steps, "max_steps")
    carry = Flat(init)

    def goes_on(state: Any) -> Tensor:
        return _as_flag(test(state), "what while_loop's test returns")

    loop = _trace_loop("while_loop", lambda state, _: (body(state), None), carry, [_FLAG], goes_on)
    program = loop.program(
        [*loop.extras, *loop.parameters, *loop.written], [*loop.ys, *loop.results, *loop.written]
    )
    going = goes_on(carry.nested(loop.initial))
    with turn_for(loop.written, program.has_effects):
        state = [going, *loop.initial, *_values(loop.written)]
        going, *outputs = run_while(program, state, _values(loop.fixed), max_steps)
        if max_steps is not None:
            check(~going, f"while_loop's test still holds after max_steps={max_steps} steps")
        _assign(loop.written, outputs[len(loop.initial) :])
    return carry.nested(outputs)


class _Loop(NamedTuple):
    """One traced step. The carry starts as `initial`, and goes from `parameters` to `results`."""

    body: Body
    initial: list[Tensor]
    parameters: list[Tensor]
    extras: list[Tensor]  # the other parameters
    results: list[Tensor]
    returned: Flat  # the rest of what the step returns
    ys: list[Tensor]
    written: list[Variable]
    fixed: list[Tensor]  # the captured tensors, and the variables that are only read

    def program(self, inputs: list[Tensor], outputs: list[Tensor]) -> Program:
        return self.body.program(inputs + self.fixed, outputs)


def _trace_loop(
    name: str,
    step: Callable[[Any, Sequence[Tensor]], tuple[Any, Any]],
    carry: Flat,
    extra_specs: list[TensorSpec],
    test: Callable[[Any], Tensor] | None = None,
) -> _Loop:
    complaint = f"{name}'s carry must keep its nest, shapes and dtypes, but {{}} becomes {{}}"
    initial = carry.tensors()
    for _ in range(len(initial) + 1):  # again, if a Python number turns out to need another dtype
        specs = [x.spec for x in initial]
        with Body(specs + extra_specs) as body:
            parameters, extras = body.parameters[: len(specs)], body.parameters[len(specs) :]
            state, rest = step(carry.nested(parameters), extras)
            initial, results = matched(carry, Flat(state), complaint)
            if specs == [x.spec for x in initial]:
                returned = Flat(test(carry.nested(results)) if test else rest)
                break
        body.close([])
    else:
        raise DTypeError(complaint.format(carry, "another dtype at each step"))
    ys = returned.tensors()
    body.close(results + ys)
    written = list(body.written)
    fixed = [x for x in body.outside if x not in body.written]
    return _Loop(body, initial, parameters, extras, results, returned, ys, written, fixed)


def _values(tensors: Sequence[Tensor]) -> list[Tensor]:
    return list(map(as_tensor, tensors))


def _assign(variables: Sequence[Variable], values: Sequence[Tensor]) -> None:
    for variable, value in zip(variables, values, strict=False):
        variable.assign(value)


def _require_callable(name: str, *functions: Any) -> None:
    for function in functions:
        if not callable(function):
            raise DTypeError(
                f"{name} needs a function, and got {type(function).__name__}; wrap it in a lambda"
            )


def _as_flag(x: TensorLike, what: str) -> Tensor:
    x = as_tensor(x)
    if x.size != 1:
        raise ShapeError(
            f"{what} must be one value, not {x.spec}; reduce it with any or all, or use un.where"
        )
    return astype(reshape(x, ()), bool_)


def _common_length(stacks: Sequence[Tensor], length: int | None) -> int:
    shapes = [x.shape for x in stacks]
    if not all(shapes):
        raise ShapeError(f"scan slices the first axis of xs, but their shapes are {shapes}")
    lengths = [shape[0] for shape in shapes]
    if length is not None:
        lengths.append(as_count(length, "length"))
    if not lengths:
        raise ArgumentError("scan needs xs or a length")
    if any(other != lengths[0] for other in lengths):
        given = "" if length is None else f" and length={length}"
        raise ShapeError(f"scan needs one length, but got xs of shapes {shapes}{given}")
    return lengths[0]
