from scipy import special

import unified as un
from tests.table.row import between, positive, real, row

ROWS = [
    row("erfc", un.erfc, special.erfc, real(2, 3)),
    row("erfinv", un.erfinv, special.erfinv, between(-0.9, 0.9, 2, 3)),
    row("lgamma", un.lgamma, special.gammaln, positive(2, 3)),
    row("digamma", un.digamma, special.digamma, between(-1.8, -1.2, 2, 3)),
    row("xlogy", un.xlogy, special.xlogy, real(2, 1), positive(3)),
    *[
        row(
            f"logsumexp-{axis}",
            lambda x, a=axis: un.logsumexp(x, a),
            lambda x, a=axis: special.logsumexp(x, a),
            real(2, 3, 3),
        )
        for axis in (-2, (0, -1))
    ],
]
