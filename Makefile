PYTHON ?= python3
BIN := .venv/bin
# On Linux, PyPI's torch is the CUDA build (several GB). For the CPU build:
#   make demo TORCH_FLAGS="--index-url https://download.pytorch.org/whl/cpu"
TORCH_FLAGS ?=
# For the tested versions: PIP_FLAGS="--constraint deploy/constraints.txt"
PIP_FLAGS ?=

.PHONY: install demo test lint docs workspace

install: .venv/installed-dev

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 $(TORCH_FLAGS)
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable ".[dev]"
	touch $@

demo: .venv/installed
	$(BIN)/wardflow demo

test: install
	$(BIN)/pytest -n 2 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the manual into site/html. A broken link or an unknown Python name fails the build.
docs: install
	$(BIN)/python docs/assemble.py
	$(BIN)/zensical build --clean --strict

# The repository root is the demo's workspace. This rewrites its params.yaml and dvc.yaml.
workspace: install
	$(BIN)/python -c "import tempfile, pathlib, shutil; from wardflow.tasks.create import demo_workspace; \
	made = demo_workspace(pathlib.Path(tempfile.mkdtemp())).root; \
	[shutil.copyfile(made / name, name) for name in ('params.yaml', 'dvc.yaml')]; shutil.rmtree(made)"
