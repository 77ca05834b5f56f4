"""L-BFGS. It branches on every loss, so its own arithmetic is NumPy on the host."""

import collections
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from unified.core.context import PYTHON_EFFECT
from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import FLOAT, promote
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.snapshots import taken_from
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.optim.group import state_dtype
from unified.optim.line_search import Point, strong_wolfe
from unified.optim.matching import Matcher, variables_in

Vector: TypeAlias = NDArray[Any]
Closure: TypeAlias = Callable[[], tuple[Tensor, Any]]


class LBFGS:
    """Limited-memory BFGS, with PyTorch's options. `line_search_fn` is None or "strong_wolfe".

    The closure may be a `un.function`; `step` itself cannot be traced.
    """

    def __init__(
        self,
        params: Any,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if line_search_fn not in (None, "strong_wolfe"):
            raise ArgumentError(f'line_search_fn is None or "strong_wolfe", not {line_search_fn!r}')
        if callable(lr) or not lr >= 0 or min(max_iter, history_size) < 1:
            raise ArgumentError("LBFGS needs a number lr >= 0, max_iter >= 1 and history_size >= 1")
        self.lr, self.max_iter, self.line_search_fn = lr, max_iter, line_search_fn
        self.max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        named = variables_in(params)
        self._match = Matcher()
        self._match.add(named)
        self.params = [x for x in dict.fromkeys(named.values()) if x.spec.kind >= FLOAT]
        if not self.params:
            raise ArgumentError("LBFGS got no parameters")
        self._dtypes = [state_dtype(x) for x in self.params]
        self._dtype = np.finfo(promote(*self._dtypes)).dtype
        self.iterations = self.evaluations = 0
        # Earlier moves, how the gradient changed over each, and the product of the two.
        self._history: collections.deque[tuple[Vector, Vector, Any]] = collections.deque(
            maxlen=history_size
        )
        self._move = self._gradient = np.zeros_like(self._flat(self.params))  # the last, and before

    def step(self, closure: Closure) -> Tensor:
        """Up to `max_iter` iterations. `closure()` gives (loss, grads). Returns the first loss."""
        current.context.notify(PYTHON_EFFECT, "calls LBFGS.step, which branches on the loss")
        budget = self.evaluations + self.max_eval
        first, gradient = self._evaluate(closure)
        loss = float(first)
        for remaining in reversed(range(self.max_iter)):
            if not math.isfinite(loss) or not self.tolerance_grad < _largest(gradient) < math.inf:
                break
            direction = self._direction(gradient)
            start = Point(0.0, loss, float(gradient @ direction), gradient)
            if start.slope > -self.tolerance_change:
                break
            distance = self.lr * (1 if self.iterations else min(1, 1 / float(abs(gradient).sum())))
            self.iterations += 1
            end = self._advance(closure, start, direction, distance, budget, bool(remaining))
            stalled = abs(end.loss - loss) < self.tolerance_change
            if stalled or self.evaluations >= budget:
                break
            if _largest(self._move) <= self.tolerance_change:
                break
            loss, gradient = end.loss, end.gradient
        return first

    def _direction(self, gradient: Vector) -> Vector:
        """Learn from the last move, and estimate the Newton step by the two-loop recursion."""
        change = gradient - self._gradient
        if (curvature := change @ self._move) > 1e-10:
            self._history.append((self._move, change, curvature))
        self._gradient, self._move = gradient, np.zeros_like(gradient)
        direction, weights = -gradient, []
        for move, change, curvature in reversed(self._history):
            weights.append(move @ direction / curvature)
            direction -= weights[-1] * change
        if self._history:
            _, change, curvature = self._history[-1]
            direction *= curvature / (change @ change)
        for move, change, curvature in self._history:
            direction += (weights.pop() - change @ direction / curvature) * move
        return direction

    def _advance(
        self,
        closure: Closure,
        start: Point,
        direction: Vector,
        distance: float,
        budget: int,
        goes_on: bool,
    ) -> Point:
        """Move the parameters along `direction`. If the closure raises, they stay put."""
        origin, end = self._flat(self.params), start
        at = partial(self._point, closure, origin, direction)
        try:
            if self.line_search_fn:
                resolution = 1e-9 / _largest(direction)
                end = strong_wolfe(at, start, distance, resolution, budget - self.evaluations)
            else:
                end = at(distance) if goes_on else start._replace(distance=distance)
        finally:
            self._move = end.distance * direction
            self._assign(origin + self._move)
        return end

    def _point(self, closure: Closure, origin: Vector, direction: Vector, distance: float) -> Point:
        self._assign(origin + distance * direction)
        loss, gradient = self._evaluate(closure)
        with np.errstate(invalid="ignore", over="ignore"):  # the search steps back from there
            return Point(distance, float(loss), float(gradient @ direction), gradient)

    def _evaluate(self, closure: Closure) -> tuple[Tensor, Vector]:
        if not callable(closure):
            raise DTypeError("LBFGS.step takes a function that returns (loss, gradients)")
        result = closure()
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise DTypeError("the closure must return (loss, gradients), as gr.value_and_grad does")
        found = self._match(result[1])
        self.evaluations += 1
        for param, grad in found.items():
            if (spec := as_tensor(grad).spec).shape != param.shape:
                raise ShapeError(f"a gradient of {spec} does not fit a parameter of {param.spec}")
        return result[0], self._flat([found.get(x) for x in self.params])

    def _flat(self, tensors: list[Any]) -> Vector:
        """One real vector. A complex number is two elements, and None is zeros."""
        pieces = []
        for x, param, dtype in zip(tensors, self.params, self._dtypes, strict=True):
            values = np.zeros(param.size) if x is None else as_tensor(x).numpy()
            pieces.append(values.astype(dtype, copy=False).ravel().view(np.finfo(dtype).dtype))
        return np.concatenate(pieces, dtype=self._dtype)

    def _assign(self, vector: Vector) -> None:
        start = 0
        for param, dtype in zip(self.params, self._dtypes, strict=True):
            real = np.finfo(dtype).dtype
            stop = start + param.size * dtype.itemsize // real.itemsize
            param.assign(vector[start:stop].astype(real).view(dtype).reshape(param.shape))
            start = stop

    def __repr__(self) -> str:
        names = ("lr", "max_iter", "line_search_fn")
        settings = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"LBFGS(<{len(self.params)} parameters>, {settings})"

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot. "moves" and "changes" have a row for each remembered iteration."""
        rows = (len(self._history), self._move.size)
        state = {
            "lr": np.float64(self.lr),
            "iterations": self.iterations,
            "evaluations": self.evaluations,
            "move": self._move,
            "gradient": self._gradient,
            "moves": np.array([x[0] for x in self._history], self._dtype).reshape(rows),
            "changes": np.array([x[1] for x in self._history], self._dtype).reshape(rows),
        }
        return {name: taken_from(self, as_tensor(value)) for name, value in state.items()}

    def load_state_dict(self, state: Mapping[str, TensorLike]) -> None:
        """Go on from a `state_dict`. If anything does not fit, nothing is changed."""
        if missing := sorted(self.state_dict().keys() - state.keys()):
            raise ArgumentError(f"the state does not fit LBFGS: missing {missing}")
        move, gradient, moves, changes = (
            as_tensor(state[name]).numpy().astype(self._dtype)
            for name in ("move", "gradient", "moves", "changes")
        )
        shapes = {move.shape, gradient.shape, moves.shape[1:], changes.shape[1:]}
        if shapes != {self._move.shape} or len(moves) != len(changes):
            raise ShapeError(f"the state is for {move.size} numbers, not {self._move.size}")
        self.lr, self._move, self._gradient = float(state["lr"]), move, gradient
        self.iterations, self.evaluations = int(state["iterations"]), int(state["evaluations"])
        self._history.clear()
        self._history.extend((s, y, y @ s) for s, y in zip(moves, changes, strict=True))


def _largest(vector: Vector) -> float:
    return float(abs(vector).max(initial=0))
