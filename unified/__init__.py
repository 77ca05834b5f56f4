"""Unified: write a model once, run it eagerly or traced, and take its gradients."""

import sys as _sys
from math import e, inf, nan, pi

from unified import nn, optim, random, tree
from unified._exports.control import *  # noqa: F403
from unified._exports.forward import *  # noqa: F403
from unified._exports.graph import *  # noqa: F403
from unified._exports.linalg import *  # noqa: F403
from unified._exports.training import *  # noqa: F403
from unified.core import monitoring
from unified.core import thread as _thread
from unified.core.context import AbstractContext, current_context
from unified.core.dtypes import (
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from unified.core.dtypes import bool_ as bool
from unified.core.errors import (
    ArgumentError,
    AxisError,
    DTypeError,
    Error,
    GradientError,
    OutOfRangeError,
    ShapeError,
    TraceError,
)
from unified.core.monitoring import counters
from unified.core.op import Op
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import default_dtype
from unified.core.variable import Variable
from unified.graph.graph import Graph
from unified.ops import methods as _methods
from unified.ops.arranging import flip, pad, repeat, roll, tile
from unified.ops.closeness import allclose, array_equal, isclose, nan_to_num
from unified.ops.contraction import matmul
from unified.ops.creation import (
    arange,
    asarray,
    astype,
    copy,
    eye,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from unified.ops.cumulative import cumprod, cumsum, cumulative_prod, cumulative_sum, diff
from unified.ops.custom import define_op
from unified.ops.elementwise import (
    abs,
    add,
    ceil,
    conj,
    copysign,
    cos,
    divide,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    floor_divide,
    imag,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    maximum,
    minimum,
    multiply,
    negative,
    nextafter,
    positive,
    pow,
    real,
    reciprocal,
    remainder,
    round,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sqrt,
    square,
    stop_gradient,
    subtract,
    tanh,
    trunc,
)
from unified.ops.indexing import one_hot, segment_sum, take, take_along_axis
from unified.ops.inspection import NamespaceInfo as __array_namespace_info__
from unified.ops.interchange import from_dlpack
from unified.ops.logic import (
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    clip,
    equal,
    greater,
    greater_equal,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    not_equal,
    signbit,
)
from unified.ops.matrices import identity, meshgrid, tril, triu
from unified.ops.reductions import all, any, argmax, argmin, max, mean, min, prod, sum
from unified.ops.sets import (
    argwhere,
    bincount,
    isin,
    nonzero,
    unique,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
    where,
)
from unified.ops.shape import (
    append,
    atleast_1d,
    atleast_2d,
    broadcast_arrays,
    broadcast_shapes,
    broadcast_to,
    column_stack,
    concat,
    expand_dims,
    flatten,
    hstack,
    matrix_transpose,
    moveaxis,
    permute_dims,
    ravel,
    reshape,
    squeeze,
    stack,
    swapaxes,
    vstack,
)
from unified.ops.slicing import array_split, split, unstack
from unified.ops.sorting import argsort, searchsorted, sort, top_k
from unified.ops.statistics import count_nonzero, median, nanmean, nansum, quantile, std, var
from unified.ops.trigonometry import (
    acos,
    acosh,
    angle,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cosh,
    deg2rad,
    hypot,
    rad2deg,
    sinh,
    tan,
)
from unified.ops.typeinfo import can_cast, finfo, iinfo, isdtype, result_type
from unified.ops.updating import dynamic_slice, dynamic_update_slice
from unified.runtime import process as _process
from unified.runtime.eager import EagerContext, sync
from unified.tracing.context import TracingContext
from unified.tracing.function import function

__version__ = "0.1.0"
__array_api_version__ = "2025.12"
newaxis = None
empty, empty_like = zeros, zeros_like  # a tensor cannot be filled in later

# NumPy's names.
absolute = abs
amax = max
amin = min
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
around = round
array = asarray
bool_ = bool
concatenate = concat
conjugate = conj
degrees = rad2deg
invert = bitwise_invert
left_shift = bitwise_left_shift
mod = remainder
power = pow
radians = deg2rad
right_shift = bitwise_right_shift
transpose = permute_dims
true_divide = divide

_process.tune()
_methods.attach(_sys.modules[__name__])
_thread.install_default_context(EagerContext)

__all__ = [
    "AbstractContext",
    "ArgumentError",
    "AxisError",
    "DTypeError",
    "EagerContext",
    "Error",
    "GradientError",
    "Graph",
    "Op",
    "OutOfRangeError",
    "ShapeError",
    "Tensor",
    "TensorSpec",
    "TraceError",
    "TracingContext",
    "Variable",
    "__array_namespace_info__",
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "all",
    "allclose",
    "amax",
    "amin",
    "angle",
    "any",
    "append",
    "arange",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "argmax",
    "argmin",
    "argsort",
    "argwhere",
    "around",
    "array",
    "array_equal",
    "array_split",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "atleast_1d",
    "atleast_2d",
    "bfloat16",
    "bincount",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bool",
    "bool_",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "can_cast",
    "ceil",
    "clip",
    "column_stack",
    "complex64",
    "complex128",
    "concat",
    "concatenate",
    "conj",
    "conjugate",
    "copy",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "counters",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "current_context",
    "default_dtype",
    "define_op",
    "deg2rad",
    "degrees",
    "diff",
    "divide",
    "dynamic_slice",
    "dynamic_update_slice",
    "e",
    "empty",
    "empty_like",
    "equal",
    "erf",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "eye",
    "finfo",
    "flatten",
    "flip",
    "float16",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "from_dlpack",
    "full",
    "full_like",
    "function",
    "greater",
    "greater_equal",
    "hstack",
    "hypot",
    "identity",
    "iinfo",
    "imag",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "invert",
    "isclose",
    "isdtype",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "left_shift",
    "less",
    "less_equal",
    "linspace",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "median",
    "meshgrid",
    "min",
    "minimum",
    "mod",
    "monitoring",
    "moveaxis",
    "multiply",
    "nan",
    "nan_to_num",
    "nanmean",
    "nansum",
    "negative",
    "newaxis",
    "nextafter",
    "nn",
    "nonzero",
    "not_equal",
    "one_hot",
    "ones",
    "ones_like",
    "optim",
    "pad",
    "permute_dims",
    "pi",
    "positive",
    "pow",
    "power",
    "prod",
    "quantile",
    "rad2deg",
    "radians",
    "random",
    "ravel",
    "real",
    "reciprocal",
    "remainder",
    "repeat",
    "reshape",
    "result_type",
    "right_shift",
    "roll",
    "round",
    "rsqrt",
    "searchsorted",
    "segment_sum",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "stop_gradient",
    "subtract",
    "sum",
    "swapaxes",
    "sync",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tile",
    "top_k",
    "transpose",
    "tree",
    "tril",
    "triu",
    "true_divide",
    "trunc",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "var",
    "vstack",
    "where",
    "zeros",
    "zeros_like",
]
