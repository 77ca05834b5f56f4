"""Rewrites that hand XLA a better program. Each keeps the results, to rounding."""

from unified.core.program import Program
from unified.graph.passes.barriers import stop_recomputation
from unified.graph.passes.blocking import order_blocking_ops
from unified.graph.passes.broadcasts import split_broadcasts
from unified.graph.passes.cpu_kernels import use_cpu_kernels
from unified.graph.passes.extremes import store_searched_values
from unified.graph.passes.folding import fold_sums
from unified.graph.passes.layout import sink_transposes
from unified.graph.passes.long_axes import put_long_axes_last
from unified.graph.passes.loops import defer_products
from unified.graph.passes.offsets import hide_offsets
from unified.graph.passes.pieces import join_pieces
from unified.graph.passes.pools import unpool_last
from unified.graph.passes.products import orient_products
from unified.graph.passes.rows import flatten_short_rows
from unified.graph.passes.spreading import sink_broadcasts
from unified.graph.passes.sums import merge_sums
from unified.graph.passes.updates import update_last
from unified.graph.passes.weighting import contract_weighted_sums
from unified.graph.passes.weights import transpose_weights

PASSES = (store_searched_values, defer_products, sink_transposes, unpool_last, merge_sums)
CPU_PASSES = (
    order_blocking_ops,
    sink_broadcasts,
    put_long_axes_last,
    contract_weighted_sums,
    use_cpu_kernels,
    orient_products,
    transpose_weights,
    split_broadcasts,
    flatten_short_rows,
    join_pieces,
    stop_recomputation,
    fold_sums,
    update_last,
    hide_offsets,
)


def optimize(program: Program, platform: str) -> Program:
    for rewrite in PASSES + (CPU_PASSES if platform == "cpu" else ()):
        program = rewrite(program)
    return program
