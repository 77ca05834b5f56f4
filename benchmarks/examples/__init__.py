"""One training step of each example, beside its twin in PyTorch."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "examples"))  # they are scripts, not a package
