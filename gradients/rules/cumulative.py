"""Rules for running sums and products."""

import unified as un
from gradients.registry import register
from unified import Tensor
from unified.ops.cumulative import CUMPROD, CUMSUM


def _suffix_sums(terms: Tensor, links: Tensor) -> Tensor:
    """Solves s[i] = terms[i] + links[i] * s[i + 1] along the last axis, by halving it."""
    size = terms.shape[-1]
    if size <= 1:
        return terms
    if size % 2:
        widths = [(0, 0)] * (terms.ndim - 1) + [(0, 1)]
        return _suffix_sums(un.pad(terms, widths), un.pad(links, widths))[..., :size]
    even_links, odd_links, odd_terms = links[..., ::2], links[..., 1::2], terms[..., 1::2]
    even = _suffix_sums(terms[..., ::2] + even_links * odd_terms, even_links * odd_links)
    inner = odd_terms[..., :-1] + odd_links[..., :-1] * even[..., 1:]
    odd = un.concat([inner, odd_terms[..., -1:]], -1)
    return un.stack([even, odd], -1).reshape(terms.shape)


def _cumprod(g: Tensor, x: Tensor, out: Tensor, axis: int) -> Tensor:
    """It never divides, so zeros are fine."""
    g, x, out = (un.moveaxis(tensor, axis, -1) for tensor in (g, x, out))
    one = un.ones_like(x[..., :1])
    before, following = un.concat([one, out[..., :-1]], -1), un.concat([x[..., 1:], one], -1)
    return un.moveaxis(before * _suffix_sums(g, following), -1, axis)


register(CUMSUM, lambda g, axis, reverse: CUMSUM(g, axis=axis, reverse=not reverse))
register(CUMPROD, _cumprod)
