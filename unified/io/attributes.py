"""The values that an exported graph can hold, as JSON. The set of types is closed.

None, bools, integers and strings are themselves, and a tuple is a list. Anything else is an object
with one key, which says its type.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from unified.core import dtypes, formulas
from unified.core.devices import Device
from unified.core.errors import ArgumentError, OutOfRangeError, TraceError
from unified.core.op import OPS, Op
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.core.symbolic import Real, Scope, Size
from unified.graph.sizing import SIZE
from unified.io.shapes import checked_spec
from unified.linalg.stacks import LinAlgError
from unified.ops.callbacks import CALLBACK
from unified.ops.checks import CheckError, Complaint
from unified.ops.custom import CustomOp
from unified.ops.windows import Window

_DTYPES = {dtype.name: dtype for dtype in dtypes.KINDS}
_ERRORS = {
    kind.__name__: kind for kind in (ArgumentError, CheckError, LinAlgError, OutOfRangeError)
}


def op_name(op: Op) -> str:
    """Raises unless another process has this op without being given its code."""
    ours = getattr(op.kernel, "__module__", "").startswith(("unified.", "gradients.", "jax."))
    if op is not SIZE and (isinstance(op, CustomOp) or not ours or OPS.get(op.name) is not op):
        raise TraceError(f"cannot export the user's op {op.name!r}: a file holds no code")
    return op.name


def op_named(name: str) -> Op:
    op = SIZE if name == SIZE.name else OPS.get(name)
    if op is None or isinstance(op, CustomOp) or op is CALLBACK:
        raise LookupError(f"it has the unknown op {name!r}")
    return op


def encode(value: Any, number_of: Callable[[Program], int]) -> Any:
    """`number_of` gives a program's place in the file."""

    def encoded(x: Any) -> Any:
        kind = type(x)
        if x is None or kind in (bool, int, str):
            return x
        if kind is tuple:
            return list(map(encoded, x))
        if kind is float:
            return {"float": repr(x)}  # JSON has no infinity
        if kind is complex:
            return {"complex": repr(x)}
        if kind is bytes:
            return {"bytes": x.hex()}
        if kind is Size or kind is Real:
            return {"size" if kind is Size else "real": x.text}
        if kind is TensorSpec:
            return {"spec": [x.dtype.name, *encoded(x.shape)]}
        if kind is Window:
            return {"window": encoded(tuple(x))}
        if kind is Complaint and x.kind in _ERRORS.values():
            return {"complaint": [x.kind.__name__, x.message, os.path.basename(x.line)]}
        if kind is Program:
            return {"program": number_of(x)}
        if isinstance(x, Op):
            return {"op": op_name(x)}
        if isinstance(x, np.dtype):
            return {"dtype": x.name}
        if isinstance(x, np.number | np.bool_):
            return encoded(x.item())
        if isinstance(x, Device):
            raise TraceError(f"cannot export a move to {x}; move tensors outside the function")
        what = f"the function {getattr(x, '__name__', x)}" if callable(x) else f"a {kind.__name__}"
        raise TraceError(f"cannot export {what}: a file holds only data, and no Python objects")

    return encoded(value)


def decode(data: Any, programs: list[Program], scope: Scope) -> Any:
    """Raises a built-in error for anything that `encode` cannot have given."""

    def decoded(x: Any) -> Any:
        match x:
            case None | bool() | int() | str():
                return x
            case list():
                return tuple(map(decoded, x))
            case {"float": str(text)}:
                return float(text)
            case {"complex": str(text)}:
                return complex(text)
            case {"bytes": str(text)}:
                return bytes.fromhex(text)
            case {"size": str(text)} if type(formulas.evaluate(text, scope.examples)) is int:
                return Size(text, scope)
            case {"real": str(text)} if formulas.evaluate(text, scope.examples) is not None:
                return Real(text, scope)
            case {"spec": [str(dtype), *shape]}:
                return checked_spec(decoded(shape), _DTYPES[dtype])
            case {"window": list(fields)}:
                return Window(*decoded(fields))
            case {"complaint": [str(kind), str(message), str(line)]}:
                return Complaint(_ERRORS[kind], message, line)
            case {"program": int(number)}:
                if not 0 <= number < len(programs):
                    raise ValueError(f"a program holds program {number}, which is no earlier one")
                return programs[number]
            case {"op": str(name)}:
                return op_named(name)
            case {"dtype": str(name)}:
                return _DTYPES[name]
        raise ValueError(f"{str(x)[:80]} is no value that a graph can hold")

    return decoded(data)
