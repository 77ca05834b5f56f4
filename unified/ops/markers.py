"""Ops that compute nothing, and tell a tape or the compiler something.

They are ops so that they hold in a graph, a loop's body and a saved file too.
"""

import jax.numpy as jnp

from unified.core.op import Family, Op
from unified.ops.barrier import barrier

# A tape keeps only what enters the ops between these two, and runs them again for the gradient.
# Each result goes through an end, which takes the beginning's token: neither is pruned alone.
CHECKPOINT_BEGIN = Op("checkpoint_begin", lambda: jnp.zeros((), bool))
CHECKPOINT_END = Op("checkpoint_end", lambda token, x: x, Family.ELEMENTWISE)

# `x`, but only once `earlier` is computed, and with nothing in common with other uses of `x`.
AFTER = Op("after", lambda x, earlier: barrier((x, earlier))[0])

# The inputs are a function's arguments, the other tensors that it used, and its results, which are
# the outputs. The tape holds the Python function that gives the arguments' gradients.
CUSTOM_CLOSURE = Op("custom_closure", lambda *xs, arguments, results: xs[-results:], internal=True)
# The same, with that function as a program, whose further inputs come before the results.
# `given` says which arguments it gives a gradient. `backward` is a text if it cannot be traced.
CUSTOM_PROGRAM = Op("custom_program", lambda *xs, given, results, backward: xs[-results:])
