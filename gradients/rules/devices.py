"""Rules for moves between devices, and for collectives."""

from gradients.registry import register
from unified.ops.collectives import ALL_GATHER, REDUCE_SCATTER
from unified.ops.transfer import TO_DEVICE

register(TO_DEVICE, lambda g, target, source: TO_DEVICE(g, target=source, source=target))
register(ALL_GATHER, lambda g, count: REDUCE_SCATTER(g, count=count))
register(REDUCE_SCATTER, lambda g, count: ALL_GATHER(g, count=count))
