PYTHON ?= python3

.PHONY: demo test docs benchmark

demo: .venv-examples/installed
	.venv-examples/bin/python examples/train_digits.py

test: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/mypy --allow-untyped-defs --ignore-missing-imports examples
	.venv-dev/bin/pytest -q -n auto --maxprocesses 4

docs: .venv-docs/installed
	.venv-docs/bin/mkdocs build --strict

benchmark: .venv-dev/installed
	.venv-dev/bin/python -m benchmarks $(ARGS)

# A venv for each extra, made again when the dependencies change.
.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
