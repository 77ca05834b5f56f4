"""The built-in rules, one file for each family in `unified.ops`. Importing registers them.

Rules are written in our own ops, so they have gradients too.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
