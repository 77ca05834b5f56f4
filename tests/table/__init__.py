"""The table of ops. Each file here has a list, ROWS, and the generic tests run them all."""

import importlib
import pkgutil

ROWS = [
    row
    for module in pkgutil.iter_modules(__path__)
    if module.name != "row"
    for row in importlib.import_module(f"{__name__}.{module.name}").ROWS
]
DIFFERENTIABLE = [row for row in ROWS if row.differentiable]
