"""Checks derivatives against finite differences."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

import unified as un
from gradients.forward import jvp
from gradients.transforms import vjp
from unified.core import nest
from unified.core.context import AbstractContext
from unified.core.dtypes import FLOAT, promote
from unified.core.errors import ArgumentError, DTypeError, GradientError
from unified.core.op import Attrs, Op
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.nn.module import as_module
from unified.tracing.substitution import Rehearsal

Flat: TypeAlias = Callable[..., list[Tensor]]
Arrays: TypeAlias = list[NDArray[Any]]


def check_gradients(
    fn: Callable[..., Any],
    *args: Any,
    order: int = 1,
    modes: Sequence[str] = ("forward", "reverse"),
    step: float | None = None,
    tolerance: float | None = None,
    seed: int = 0,
) -> None:
    """Raises `GradientError` unless `fn`'s derivatives at `args` match finite differences.

    Every nesting of `modes` up to `order` deep is checked, in a random direction. Floating-point
    arguments, and copies of modules, are widened to 64 bits. Each evaluation draws the same random
    numbers, and no variable changes. `step` and `tolerance` are relative, and by default follow
    from the narrowest dtype that the arguments pass through.
    """
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if not modes or not set(modes) <= {"forward", "reverse"}:
        raise ArgumentError(f'modes are "forward" and "reverse", not {modes}')
    if not isinstance(order, int) or order < 1:
        raise ArgumentError(f"order is a positive integer, not {order!r}")
    if not all(x is None or 0 < x < np.inf for x in (step, tolerance)):
        raise ArgumentError(f"step and tolerance are positive, not {step} and {tolerance}")
    flat, inputs = _flattened(fn, args)
    point = [x.numpy() for x in inputs.values()]
    with _Precision(list(map(un.asarray, point))) as precision:
        outputs = flat(*precision.inputs)
    if not (point and outputs):
        raise DTypeError("check_gradients needs a floating-point argument, and such a result")
    rounding = precision.epsilon
    if rounding > np.finfo(np.float32).eps:
        raise DTypeError("finite differences say nothing in 16 bits; check a wider function")
    step, tolerance = step or rounding ** (1 / 3), tolerance or rounding ** (1 / 3)
    noise = np.random.default_rng(seed)
    _Checker(list(inputs), point, modes, step, tolerance, rounding, noise).check(flat, order, "")


def _flattened(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[Flat, dict[str, Tensor]]:
    """`fn` from floating-point tensors to a list of them, and its inputs by name."""
    leaves, structure = nest.flatten(args)
    counts = [len(nest.flatten(x)[0]) for x in args]
    names = [
        f"argument {i}" + f", leaf {j}" * (n > 1) for i, n in enumerate(counts) for j in range(n)
    ]
    inputs: dict[str, Tensor] = {}
    places: list[int | Variable] = []
    for i, (x, name) in enumerate(zip(leaves, names, strict=True)):
        if as_module(x) is not None:
            leaves[i] = copy.deepcopy(x)
            leaves[i].astype(un.float64)
            for path, variable in leaves[i].named_parameters():
                if variable.spec.kind >= FLOAT:
                    inputs[f"{name}, {path}"] = variable
                    places.append(variable)
        elif isinstance(x, float | complex) or hasattr(x, "dtype"):
            with un.default_dtype(un.float64):
                leaves[i] = tensor = un.asarray(x)
            if tensor.spec.kind >= FLOAT:
                inputs[name] = tensor.astype(promote(tensor.dtype, un.float64))
                places.append(i)

    def flat(*xs: Tensor) -> list[Tensor]:
        given = dict(zip(places, xs, strict=True))
        arguments = nest.unflatten(structure, [given.get(*x) for x in enumerate(leaves)])
        with Rehearsal({v: x for v, x in given.items() if isinstance(v, Variable)}):
            results = nest.flatten(fn(*arguments))[0]
            numbers = [x for x in results if isinstance(x, float | complex) or hasattr(x, "dtype")]
            return [x for x in map(un.asarray, numbers) if x.spec.kind >= FLOAT]

    return flat, inputs


class _Precision(AbstractContext):
    """Finds the coarsest rounding among the values that depend on the inputs."""

    def __init__(self, inputs: list[Tensor]) -> None:
        self.inputs, self._dependent = inputs, {x.serial for x in inputs}
        self.epsilon = float(np.finfo(np.float64).eps)

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        outputs = self.parent.execute(op, inputs, attrs)
        if any(x.serial in self._dependent for x in inputs):
            for x in outputs:
                if x.spec.kind >= FLOAT:
                    self._dependent.add(x.serial)
                    self.epsilon = max(self.epsilon, float(jnp.finfo(x.dtype).eps))
        return outputs


@dataclasses.dataclass
class _Checker:
    names: list[str]
    point: Arrays
    modes: tuple[str, ...]
    step: float
    tolerance: float
    rounding: float
    noise: np.random.Generator

    def check(self, fn: Flat, order: int, of: str) -> None:
        direction = [self._like(x) * (np.abs(x).max(initial=0) or 1) for x in self.point]
        direction = list(map(np.asarray, direction))
        weights = [self._like(y) for y in _evaluate(fn, self.point)]
        for mode in self.modes:
            if mismatch := self._mismatch(fn, mode, direction, weights):
                mismatch = self._culprit(fn, mode, direction, weights) or mismatch
                raise GradientError(
                    f"the {mode}-mode derivative{of} is wrong: {mismatch}. Check the gradient "
                    "rules, and that the arguments are not at a kink"
                )

        def forward(*xs: Tensor) -> list[Tensor]:
            return jvp(fn, xs, direction)[1]

        def reverse(*xs: Tensor) -> list[Tensor]:
            outputs, pullback = vjp(fn, *xs)
            # A gradient that depends on the inputs, so that its own path is differentiated too.
            return list(pullback([y * 0.5 + w for y, w in zip(outputs, weights, strict=True)]))

        for mode in self.modes if order > 1 else ():
            derivative = forward if mode == "forward" else reverse
            self.check(derivative, order - 1, f" of the {mode}-mode derivative{of}")

    def _culprit(self, fn: Flat, mode: str, direction: Arrays, weights: Arrays) -> str | None:
        """The mismatch of the first argument that has one when the others are held still."""
        point = list(map(un.asarray, self.point))
        for i, name in enumerate(self.names):

            def alone(x: Tensor, i: int = i) -> list[Tensor]:
                return fn(*point[:i], x, *point[i + 1 :])

            narrowed = dataclasses.replace(self, point=[self.point[i]])
            if mismatch := narrowed._mismatch(alone, mode, [direction[i]], weights):
                return f"in {name}, {mismatch}"
        return None

    def _like(self, x: NDArray[Any]) -> NDArray[Any]:
        real, imaginary = self.noise.normal(size=(2, *x.shape))
        return np.asarray(real + 1j * imaginary if np.iscomplexobj(x) else real)

    def _mismatch(self, fn: Flat, mode: str, direction: Arrays, weights: Arrays) -> str | None:
        numeric, errors = self._differences(fn, direction)
        if mode == "forward":
            exact = [x.numpy() for x in jvp(fn, self.point, direction)[1]]
            cases = [
                (a, b, error + self.tolerance * np.abs(b).max(initial=0))
                for a, b, error in zip(exact, numeric, errors, strict=True)
            ]
        else:  # the same slope of a weighted sum of the outputs, from either side
            gradients = [x.numpy() for x in vjp(fn, *self.point)[1](weights)]
            ours, theirs = _products(gradients, direction), _products(weights, numeric)
            error = np.linalg.norm(_products(list(map(np.abs, weights)), errors))
            allowed = 3 * error + self.tolerance * np.linalg.norm(theirs)
            cases = [(ours.sum(), theirs.sum(), allowed)]
        for a, b, allowed in cases:
            wrong = ~(np.abs(a - b) <= allowed) | ~np.isfinite(b)
            if wrong.any():
                at = np.argmax(wrong)
                return f"it gives {a.flat[at]:.6g} where finite differences give {b.flat[at]:.6g}"
        return None

    def _differences(self, fn: Flat, direction: Arrays) -> tuple[Arrays, Arrays]:
        """Central differences, and their errors: rounding, and what a doubled step changes."""

        def at(steps: int) -> Arrays:
            pairs = zip(self.point, direction, strict=True)
            return _evaluate(fn, [np.asarray(x + steps * self.step * v) for x, v in pairs])

        slopes, errors = [], []
        with np.errstate(invalid="ignore"):
            for far_back, back, on, far_on in zip(*map(at, (-2, -1, 1, 2)), strict=True):
                slope, coarse = (on - back) / (2 * self.step), (far_on - far_back) / (4 * self.step)
                rounding = 4 * self.rounding * np.abs(on).max(initial=0) / self.step
                slopes.append(np.asarray(slope))
                errors.append(np.asarray(np.abs(coarse - slope) + rounding))
        return slopes, errors


def _evaluate(fn: Flat, point: Arrays) -> Arrays:
    return [y.numpy().astype(promote(y.dtype, un.float64)) for y in fn(*map(un.asarray, point))]


def _products(xs: Arrays, ys: Arrays) -> NDArray[Any]:
    """The terms of the real inner product."""
    return np.concatenate([np.ravel(x * np.conj(y)).real for x, y in zip(xs, ys, strict=True)])
