"""Rules for selection. Comparisons and bits have none."""

import unified as un
from gradients.registry import not_differentiable, register

not_differentiable("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
not_differentiable("isnan", "isinf", "isfinite", "signbit", "check_range")
not_differentiable("logical_and", "logical_or", "logical_xor", "logical_not")
not_differentiable("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_invert")
not_differentiable("bitwise_left_shift", "bitwise_right_shift")

register(
    "where",
    None,
    lambda g, condition: un.where(condition, g, 0),
    lambda g, condition: un.where(condition, 0, g),
)
register("clip_below", lambda g, x, y: un.where(x < y, 0, g), lambda g, x, y: un.where(x < y, g, 0))
register("clip_above", lambda g, x, y: un.where(x > y, 0, g), lambda g, x, y: un.where(x > y, g, 0))
