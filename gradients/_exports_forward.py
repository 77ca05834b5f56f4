"""Names for `gr`."""

from gradients.check import check_gradients
from gradients.forward import jvp
from gradients.jacobians import hessian, hvp, jacobian
from gradients.transforms import vjp

__all__ = ["check_gradients", "hessian", "hvp", "jacobian", "jvp", "vjp"]
