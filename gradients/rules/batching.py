"""The rule for any op on a batch: that op's own rule, on each example."""

from collections.abc import Sequence

import unified as un
from gradients.registry import register
from gradients.tape import Tape
from unified import Tensor
from unified.core.op import Attrs, Op
from unified.core.thread import current
from unified.tracing.batching import MAPPED, Flags


def _mapped(
    g: Tensor | tuple[Tensor | None, ...],
    xs: Sequence[Tensor],
    op: Op,
    attrs: Attrs,
    batched: Flags,
    skip: int,
    index: int,
) -> Tensor | None:
    """It runs the op again for what its rule needs; in one stretch, the two runs become one."""

    def example(xs: list[Tensor], gradients: dict[int, Tensor]) -> Tensor | None:
        with Tape(watch_variables=False) as tape:
            x = xs[index] = un.positive(xs[index])  # apart from the same tensor's other places
            tape.watch(x)
            outputs = current.context.execute(op, xs, attrs)
        # A tape conjugates at both ends, and a rule must not.
        seeds = [un.conj(gradient) for gradient in gradients.values()]
        gradient = tape.gradient([outputs[i] for i in gradients], x, seeds)
        return None if gradient is None else un.conj(gradient)

    arrived = enumerate(g if isinstance(g, tuple) else (g,), skip)
    gradients = {i: gradient for i, gradient in arrived if gradient is not None}
    axes = [0 if flag else None for flag in batched]
    return un.vmap(example, (axes, 0))(list(xs), gradients)


for _count, _op in enumerate(MAPPED, 1):
    register(_op, _mapped, unused_gradients=range(_count))
