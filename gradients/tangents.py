"""Forward mode for programs. An op's JVP follows from its family and its gradient rule."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import unified as un
from gradients.closures import spread
from gradients.registry import Rule, registry
from gradients.tape import Tape
from unified.core.dtypes import COMPLEX, FLOAT
from unified.core.op import Attrs, Family, Op
from unified.core.program import Program
from unified.core.tensor import Tensor
from unified.core.thread import autocast, current
from unified.graph.graph import Graph
from unified.tracing.context import trace

Tangents: TypeAlias = Sequence[Tensor | None]  # None is a zero that costs nothing
Pushed: TypeAlias = tuple[Sequence[Tensor], Tangents]
JvpRule: TypeAlias = Callable[..., Pushed]

_rules: dict[Op, JvpRule] = {}


def jvp_rule(*ops: Op) -> Callable[[JvpRule], JvpRule]:
    """Registers `rule(inputs, tangents, **attributes)`, which gives the outputs and their tangents.

    It runs in the op's place. Only an op that holds a program or has an effect needs one.
    """

    def register(rule: JvpRule) -> JvpRule:
        _rules.update(dict.fromkeys(ops, rule))
        _transform.cache_clear()
        return rule

    return register


def push(program: Program, inputs: Sequence[Tensor], tangents: Tangents) -> Pushed:
    """The program's outputs and their tangents, in the current context."""
    graph = _transform(program, tuple([t is not None for t in tangents]))
    results = graph.replay([*inputs, *[t for t in tangents if t is not None]])
    return results[: len(program.outputs)], results[len(program.outputs) :]


def moving_outputs(program: Program, moving: Sequence[bool]) -> tuple[bool, ...]:
    """Which outputs `push` gives a tangent, if these inputs have one."""
    results = _transform(program, tuple(moving)).results
    return tuple(result is not None for result in results[len(program.outputs) :])


@functools.lru_cache(maxsize=4096)
def _transform(program: Program, moving: tuple[bool, ...]) -> Graph:
    def with_tangents(*arguments: Tensor) -> list[Tensor | None]:
        tangents = spread(arguments[program.arity :], moving)
        results = program.interpret(_step, list(zip(arguments, tangents, strict=False)))
        return [x for x, _ in results] + [t for _, t in results]

    specs = program.input_specs
    with autocast(enabled=False):  # the program has its casts already
        return trace(with_tangents, [*specs, *(s for s, f in zip(specs, moving, strict=True) if f)])


registry.on_change.append(_transform.cache_clear)


def _step(
    op: Op, values: list[tuple[Tensor, Tensor | None]], attrs: Attrs
) -> list[tuple[Tensor, Tensor | None]]:
    rule, inputs = registry.rules.get(op), [x for x, _ in values]
    tangents = [t if t is None or _flows(op, rule, i) else None for i, (_, t) in enumerate(values)]
    specs = op.infer(tuple([x.spec for x in inputs]), attrs)
    if all(t is None for t in tangents) or all(spec.kind < FLOAT for spec in specs):
        return [(x, None) for x in current.context.execute(op, inputs, attrs)]
    # Between complex numbers a slope need not be a factor: think of abs or conj.
    is_real = all(spec.kind != COMPLEX for spec in (*specs, *(x.spec for x in inputs)))
    if op in _rules:
        outputs, pushed = _rules[op](inputs, tangents, **op.named(attrs))
    elif op.family is Family.LINEAR:
        outputs, pushed = _linear(op, rule, inputs, tangents, attrs)
    elif op.family is Family.MULTILINEAR:
        outputs, pushed = _multilinear(op, inputs, tangents, attrs)
    elif op.family is Family.ELEMENTWISE and rule and is_real and len(specs) == 1:
        outputs, pushed = _elementwise(op, rule, inputs, tangents, attrs)
    else:
        outputs, pushed = _transposed(op, inputs, tangents, attrs)
    return [
        (x, None if t is None or x.spec.kind < FLOAT else _like(t, x))
        for x, t in zip(outputs, pushed, strict=True)
    ]


def _flows(op: Op, rule: Rule | None, position: int) -> bool:
    return rule is None or op in _rules or rule.vjp(position) is not None


def _like(tangent: Tensor, x: Tensor) -> Tensor:
    return un.broadcast_to(un.astype(tangent, x.dtype), x.shape)


def _total(terms: Sequence[Any]) -> Tensor | None:
    terms = [term for term in terms if term is not None]
    return functools.reduce(operator.add, terms) if terms else None


def _linear(
    op: Op, rule: Rule | None, inputs: list[Tensor], tangents: Tangents, attrs: Attrs
) -> Pushed:
    """The op itself. An index stays as it is; any other input without a tangent is zero."""

    def in_place_of(position: int, x: Tensor) -> Tensor:
        is_data = rule.vjp(position) is not None if rule else x.spec.kind >= FLOAT
        return un.zeros_like(x) if is_data else x

    moved = [in_place_of(i, inputs[i]) if t is None else t for i, t in enumerate(tangents)]
    return current.context.execute(op, inputs, attrs), current.context.execute(op, moved, attrs)


def _multilinear(op: Op, inputs: list[Tensor], tangents: Tangents, attrs: Attrs) -> Pushed:
    """The product rule: the op with one input swapped for its tangent, for each input."""
    outputs = current.context.execute(op, inputs, attrs)
    terms = [
        current.context.execute(op, [*inputs[:i], t, *inputs[i + 1 :]], attrs)
        for i, t in enumerate(tangents)
        if t is not None
    ]
    return outputs, list(map(_total, zip(*terms, strict=True)))


def _elementwise(
    op: Op, rule: Rule, inputs: list[Tensor], tangents: Tangents, attrs: Attrs
) -> Pushed:
    """The Jacobian is diagonal, and so its own transpose: the gradient rule is the JVP."""
    (out,) = current.context.execute(op, inputs, attrs)
    tensors = [*inputs, out]
    specs = [x.spec for x in tensors]
    terms = [
        vjp(_like(t, out), i, tensors, specs, attrs)
        for i, t in enumerate(tangents)
        if t is not None and (vjp := rule.vjp(i))
    ]
    return [out], [_total([None if term is None else un.asarray(term) for term in terms])]


def _transposed(op: Op, inputs: list[Tensor], tangents: Tangents, attrs: Attrs) -> Pushed:
    """The gradient is linear in the output's gradient, and the gradient of that is the JVP."""
    given = {i: t for i, t in enumerate(tangents) if t is not None}
    sources = {i: un.positive(inputs[i]) for i in given}  # one tensor may be in two places
    with Tape(watch_variables=False) as inner:
        inner.watch(sources)
        outputs = current.context.execute(op, [sources.get(*x) for x in enumerate(inputs)], attrs)
    targets = {i: x for i, x in enumerate(outputs) if x.spec.kind >= FLOAT}
    seeds = {i: un.zeros_like(x) for i, x in targets.items()}  # the result does not use them
    with Tape(watch_variables=False) as outer:
        outer.watch(seeds)
        gradients = inner.gradient(targets, sources, seeds, unconnected="zero")
    pushed = outer.gradient(gradients, seeds, given)
    return outputs, [pushed.get(i) for i in range(len(outputs))]
