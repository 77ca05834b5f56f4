"""Where a stretch ends, if no read or step ends it first."""

from unified.core.op import Op
from unified.core.program import Program
from unified.ops.mixed import Product
from unified.runtime.stretch import Stretch

_MAX_BYTES = 2 << 30
# So much work repays a launch, and more would only take longer to compile.
_ENOUGH_OPS, _ENOUGH_BYTES, _MANY_OPS = 96, 1 << 20, 1024
_LONG_PROGRAM = 32


def overflows(step: Stretch, max_pending: int) -> bool:
    """A long stretch ends where it seems to start over, so a loop's pieces are one program."""
    repeats = (step.op, step.specs) == (step.first.op, step.first.specs)
    full = step.ops > max_pending or step.bytes > _MAX_BYTES
    return full or (repeats and 4 * (step.length - 1) > max_pending)


def loops(step: Stretch) -> bool:
    """Whether a model is called again: the same op as before, on the same tensor from outside.

    Under a tape, it is better to go on, since all that is saved would have to be stored.
    """
    if step.ops < (_ENOUGH_OPS if step.bytes >= _ENOUGH_BYTES else _MANY_OPS):
        return False
    firsts = (step.source(slot) for slot in step.operands if slot < 0)
    return any(x is not step and (x.op, x.attrs) == (step.op, step.attrs) for x in firsts)


def starts_piece(op: Op | Program) -> bool:
    """A structure that keeps changing is cut before each layer. XLA would not fuse across it."""
    if isinstance(op, Op):
        return isinstance(op, Product)
    return len(op.nodes) > _LONG_PROGRAM or any(isinstance(x.op, Product) for x in op.nodes)
