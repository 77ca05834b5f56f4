"""Arithmetic on named sizes, as text: `4*batch + floordiv(width, 2)`. Nothing else can be said."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from unified.core.errors import ShapeError

MAX_LENGTH = 2000
_LIMIT = 2**63


def _power(base: Any, exponent: Any) -> Any:
    if type(base) is int and type(exponent) is int and abs(base) > 1 and exponent > 64:
        raise OverflowError
    return base**exponent


FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": max,
    "min": min,
}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: _power,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@functools.lru_cache(maxsize=4096)
def _parsed(formula: str) -> ast.expr:
    if len(formula) > MAX_LENGTH:
        raise SyntaxError
    return ast.parse(formula.replace("^", "**"), mode="eval").body


def variables(formula: str) -> set[str]:
    names = {node.id for node in ast.walk(_parsed(formula)) if isinstance(node, ast.Name)}
    return names - FUNCTIONS.keys()


def evaluate(formula: str, sizes: Mapping[str, Any]) -> Any:
    try:
        return _value(_parsed(formula), sizes)
    except KeyError as error:
        raise ShapeError(f"no input gives the size {error.args[0]!r}") from None
    except (SyntaxError, ArithmeticError, RecursionError, MemoryError):
        raise ShapeError(f"{formula[:100]!r} has no value for {dict(sizes)}") from None


def _value(node: ast.expr, sizes: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.Name(id=name):
            return sizes[name]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand, sizes)
        case ast.Call(func=ast.Name(id=name), args=[a, b], keywords=[]) if name in FUNCTIONS:
            function = FUNCTIONS[name]
        case ast.BinOp(left=a, op=op, right=b) if type(op) in _OPERATORS:
            function = _OPERATORS[type(op)]
        case ast.Compare(left=a, ops=[test], comparators=[b]) if type(test) in _OPERATORS:
            function = _OPERATORS[type(test)]
        case _:
            raise SyntaxError
    result = function(_value(a, sizes), _value(b, sizes))
    if type(result) is int and abs(result) > _LIMIT:
        raise OverflowError
    return result
