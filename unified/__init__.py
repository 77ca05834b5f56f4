"""Unified: write a model once, run it eagerly or traced, and take its gradients."""

import sys as _sys
from math import e, inf, nan, pi

from unified import data, distributed, fft, linalg, nn, optim, random, tree
from unified.control import batch_rules as _batch_rules  # noqa: F401 (importing registers them)
from unified.control.effects import callback, print
from unified.control.flow import cond, scan, while_loop
from unified.control.queue import Queue, QueueClosedError, QueueTimeoutError
from unified.core import monitoring
from unified.core import thread as _thread
from unified.core.cancellation import CancellationManager, CancelledError
from unified.core.context import AbstractContext, current_context
from unified.core.devices import Device, device, devices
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
    DeviceError,
    DTypeError,
    Error,
    GradientError,
    MismatchError,
    OutOfMemoryError,
    OutOfRangeError,
    ShapeError,
    TraceError,
)
from unified.core.monitoring import counters
from unified.core.op import Op
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import autocast, default_dtype
from unified.core.variable import Variable
from unified.graph.graph import Graph
from unified.io.checkpoints import Checkpoints
from unified.io.errors import FormatError, SaveError
from unified.io.export import export, load_function
from unified.io.restoring import restore
from unified.io.saving import load, save
from unified.linalg.diagonals import diag, diagonal, trace
from unified.linalg.einstein import einsum
from unified.linalg.products import cross, dot, inner, kron, outer, tensordot, vecdot
from unified.ops import methods as _methods
from unified.ops.arranging import flip, pad, repeat, roll, tile
from unified.ops.checks import CheckError, check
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
from unified.ops.special import digamma, erfc, erfinv, lgamma, logsumexp, xlogy
from unified.ops.statistics import count_nonzero, median, nanmean, nansum, quantile, std, var
from unified.ops.transfer import to_device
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
from unified.parallel.collectives import all_gather, all_reduce
from unified.parallel.device import ParallelDevice
from unified.profiling import profile
from unified.runtime import process as _process
from unified.runtime.custom_device import CustomDevice
from unified.runtime.eager import EagerContext, sync
from unified.tracing.context import TracingContext
from unified.tracing.function import function
from unified.tracing.naming import name
from unified.tracing.verify import verify
from unified.tracing.vmap import vmap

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

Op.built_in = Op.count
_process.tune()
_methods.attach(_sys.modules[__name__])
_thread.install_default_context(EagerContext)

__all__ = [
    "AbstractContext",
    "ArgumentError",
    "AxisError",
    "CancellationManager",
    "CancelledError",
    "CheckError",
    "Checkpoints",
    "CustomDevice",
    "DTypeError",
    "Device",
    "DeviceError",
    "EagerContext",
    "Error",
    "FormatError",
    "GradientError",
    "Graph",
    "MismatchError",
    "Op",
    "OutOfMemoryError",
    "OutOfRangeError",
    "ParallelDevice",
    "Queue",
    "QueueClosedError",
    "QueueTimeoutError",
    "SaveError",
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
    "all_gather",
    "all_reduce",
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
    "autocast",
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
    "callback",
    "can_cast",
    "ceil",
    "check",
    "clip",
    "column_stack",
    "complex64",
    "complex128",
    "concat",
    "concatenate",
    "cond",
    "conj",
    "conjugate",
    "copy",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "counters",
    "cross",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "current_context",
    "data",
    "default_dtype",
    "define_op",
    "deg2rad",
    "degrees",
    "device",
    "devices",
    "diag",
    "diagonal",
    "diff",
    "digamma",
    "distributed",
    "divide",
    "dot",
    "dynamic_slice",
    "dynamic_update_slice",
    "e",
    "einsum",
    "empty",
    "empty_like",
    "equal",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "export",
    "eye",
    "fft",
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
    "inner",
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
    "kron",
    "left_shift",
    "less",
    "less_equal",
    "lgamma",
    "linalg",
    "linspace",
    "load",
    "load_function",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logsumexp",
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
    "name",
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
    "outer",
    "pad",
    "permute_dims",
    "pi",
    "positive",
    "pow",
    "power",
    "print",
    "prod",
    "profile",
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
    "restore",
    "result_type",
    "right_shift",
    "roll",
    "round",
    "rsqrt",
    "save",
    "scan",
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
    "tensordot",
    "tile",
    "to_device",
    "top_k",
    "trace",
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
    "vecdot",
    "verify",
    "vmap",
    "vstack",
    "where",
    "while_loop",
    "xlogy",
    "zeros",
    "zeros_like",
]
