"""Rules for sorting. `sort` is a gather by `argsort`, and needs none."""

from gradients.registry import not_differentiable, register
from unified import Tensor, TensorSpec
from unified.ops.indexing import FLAT_INDEX_ALONG, SCATTER_ADD


def _top_k(g: tuple[Tensor, None], x_spec: TensorSpec, indices: Tensor, axis: int) -> Tensor:
    positions = FLAT_INDEX_ALONG(indices, shape=x_spec.shape, axis=axis)
    return SCATTER_ADD(g[0], positions, size=x_spec.size).reshape(x_spec.shape)


not_differentiable("argsort", "searchsorted")
register("top_k", _top_k, unused_gradients=[1])
