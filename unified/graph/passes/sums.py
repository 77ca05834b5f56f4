"""Rewrites the sums in which a tensor's gradients gather.

Slices of one tensor give one concatenation, not a sum of padded tensors: 4.6 times faster for an
LSTM. Gathers from one table give one scatter, not a table of zeros each. A weight that is used at
every step gets its gradient from one product: 10 to 20% of a recurrent network's step.
"""

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

from unified.core.op import OPS
from unified.core.program import Node, Program
from unified.core.spec import TensorSpec, spec_of
from unified.graph.passes.rewriter import Rewriter, rewrite, users
from unified.ops.contraction import CONTRACT
from unified.ops.creation import CONSTANT, constant_attrs
from unified.ops.indexing import SCATTER_ADD
from unified.ops.reductions import SUM
from unified.ops.shape import CONCAT, RESHAPE
from unified.ops.slicing import UNSLICE

ADD = OPS["add"]
_MANY = 4
_SMALL = 1 << 16  # elements; a larger product is efficient as it is, and joining would cost memory


def merge_sums(program: Program) -> Program:
    used_by = users(program)
    partial_sums: set[int] = set()  # in the new program: additions whose only use is another

    def rule(new: Rewriter, node: Node, inputs: list[int]) -> Sequence[int] | None:
        if not _adds_like_to_like(program, node):
            return None
        total = new(ADD, *inputs)
        user, *others = used_by[node.outputs[0]]
        if not others and user and _adds_like_to_like(program, user):
            partial_sums.add(total)
            return [total]
        terms, pending = [], inputs[::-1]
        while pending:
            value = pending.pop()
            if value in partial_sums and (addition := new.maker(value, ADD)):
                pending += addition.inputs[::-1]
            else:
                terms.append(value)
        merged = _merge_scatters(new, _merge_slices(new, _merge_reductions(new, terms)))
        if len(merged) == len(terms):
            return [total]
        return [functools.reduce(functools.partial(new, ADD), merged)]

    return rewrite(program, rule)


def _adds_like_to_like(program: Program, node: Node) -> bool:
    return (
        node.op is ADD
        and len(set(node.inputs)) == 2
        and len({program.specs[x] for x in node.inputs}) == 1
    )


def _merge_slices(new: Rewriter, terms: list[int]) -> list[int]:
    rest = []
    siblings: dict[int, list[tuple[int, int, Node]]] = collections.defaultdict(list)
    for term in terms:
        if node := new.maker(term, UNSLICE):
            starts, sizes, steps, shape = node.attrs
            cut = [axis for axis, size in enumerate(sizes) if size != shape[axis]]
            if len(cut) == 1 and set(steps) == {1}:
                siblings[cut[0]].append((starts[cut[0]], term, node))
                continue
        rest.append(term)
    for axis, pieces in siblings.items():
        if len(pieces) == 1:
            rest.append(pieces[0][1])
            continue
        spec, parts, end = new.specs[pieces[0][1]], [], 0
        for start, term, node in sorted(pieces, key=lambda piece: piece[0]):
            if start < end:  # it overlaps the one before
                rest.append(term)
                continue
            parts += _zeros(new, spec, axis, start - end)
            parts.append(new(RESHAPE, node.inputs[0], shape=node.attrs[1]))
            end = start + node.attrs[1][axis]
        parts += _zeros(new, spec, axis, spec.shape[axis] - end)
        rest.append(new(CONCAT, *parts, axis=axis))
    return rest


def _zeros(new: Rewriter, like: TensorSpec, axis: int, size: int) -> list[int]:
    spec = spec_of((*like.shape[:axis], size, *like.shape[axis + 1 :]), like.dtype)
    return [*new.emit(CONSTANT, (), constant_attrs(0, spec))] if size else []


def _merge_reductions(new: Rewriter, terms: list[int]) -> list[int]:
    """Many small products, or sums, over their first axis are one over the joined operands."""
    if len(terms) >= _MANY:
        terms = [_with_unit_axis(new, term) for term in terms]
    alike: dict[Any, list[int]] = collections.defaultdict(list)
    for position, term in enumerate(terms):
        node = new.maker(term, CONTRACT, SUM)
        specs = tuple(new.specs[value] for value in node.inputs) if node else ()
        small = node and _reduces_first_axis(node) and max(spec.size for spec in specs) <= _SMALL
        alike[(node.op, node.attrs, specs) if node and small else position].append(term)
    merged = []
    for group in alike.values():
        nodes = [node for term in group if (node := new.maker(term, CONTRACT, SUM))]
        if len(nodes) < _MANY:
            merged += group
        else:
            columns = zip(*[node.inputs for node in nodes], strict=True)
            operands = [new(CONCAT, *column, axis=0) for column in columns]
            merged += new.emit(nodes[0].op, operands, nodes[0].attrs)
    return merged


def _with_unit_axis(new: Rewriter, term: int) -> int:
    """An outer product, as from a layer with no batch, is a sum over an axis of size 1."""
    node = new.maker(term, CONTRACT)
    if not node or set(node.attrs[0][0]) & set(node.attrs[0][1]):
        return term
    x, y, out = node.attrs[0]
    operands = [new(RESHAPE, value, shape=(1, *new.shape(value))) for value in node.inputs]
    return new(CONTRACT, *operands, labels=("_" + x, "_" + y, out))


def _reduces_first_axis(node: Node) -> bool:
    if node.op is SUM:
        return 0 in node.attrs[0]
    x, y, out = node.attrs[0]
    return bool(x) and x[:1] == y[:1] and x[0] not in out


def _merge_scatters(new: Rewriter, terms: list[int]) -> list[int]:
    scatters = [node for term in terms if (node := new.maker(term, SCATTER_ADD))]
    if len(scatters) < 2 or len({new.specs[node.inputs[1]].dtype for node in scatters}) > 1:
        return terms
    size, *row = new.shape(terms[0])
    updates, indices = [], []
    for node in scatters:
        count = math.prod(new.shape(node.inputs[1]))
        updates.append(new(RESHAPE, node.inputs[0], shape=(count, *row)))
        indices.append(new(RESHAPE, node.inputs[1], shape=(count,)))
    joined = new(CONCAT, *updates, axis=0), new(CONCAT, *indices, axis=0)
    rest = [term for term in terms if not new.maker(term, SCATTER_ADD)]
    return [*rest, new(SCATTER_ADD, *joined, size=size)]
