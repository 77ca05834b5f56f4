"""Names for `gr`."""

from gradients.forward import jvp
from gradients.jacobians import hessian, hvp, jacobian
from gradients.transforms import vjp

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vjp"]
