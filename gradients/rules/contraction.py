"""The rule for matrix products: the same product, with the gradient in the operand's place."""

from gradients.registry import register
from unified.ops.contraction import CONTRACT

register(
    CONTRACT,
    lambda g, y, labels: CONTRACT(g, y, labels=(labels[2], labels[1], labels[0])),
    lambda g, x, labels: CONTRACT(x, g, labels=(labels[0], labels[2], labels[1])),
)
