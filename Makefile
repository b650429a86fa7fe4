PYTHON ?= python3
BIN := .venv/bin
# On Linux, PyPI's torch is the CUDA build (several GB). For the CPU build:
#   make demo TORCH_FLAGS="--index-url https://download.pytorch.org/whl/cpu"
TORCH_FLAGS ?=
# For the tested versions: PIP_FLAGS="--constraint deploy/constraints.txt"
PIP_FLAGS ?=
QUICK := -m "not slow" --durations=5
LOWEST := build/lowest
SITE_PACKAGES := "import sysconfig; print(sysconfig.get_path('purelib'))"

.PHONY: install demo test test-long test-quick test-lowest coverage lint docs workspace

install: .venv/installed-dev

.venv/torch:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 $(TORCH_FLAGS)
	touch $@

.venv/installed: pyproject.toml .venv/torch
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable .
	touch $@

.venv/installed-dev: pyproject.toml .venv/torch
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable ".[dev]"
	touch .venv/installed $@

demo: .venv/installed
	$(BIN)/wardflow demo

# Three workers keep two cores busy, since many tests wait for a server.
test: install
	$(BIN)/pytest -n 3 -m "not long"

test-long: install
	$(BIN)/pytest -n 3 -m long

test-quick: install
	$(BIN)/pytest -n 2 $(QUICK)

# One process: in CI it runs beside `make test`, and each worker would load and compile everything again.
test-lowest: $(LOWEST)/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" NUMBA_CACHE_DIR="$(CURDIR)/$(LOWEST)/numba" $(LOWEST)/bin/python -m pytest $(QUICK)

# An environment with each lower bound of pyproject.toml. It takes all else, such as torch, from .venv.
$(LOWEST)/installed: .venv/installed-dev
	$(BIN)/python -m venv --clear $(LOWEST)
	$(BIN)/python -c $(SITE_PACKAGES) > "$$($(LOWEST)/bin/python -c $(SITE_PACKAGES))/rest.pth"
	grep -oE '"[a-z0-9-]+(\[.*\])?>=[0-9.]+' pyproject.toml | grep -v setuptools | sed -E 's/"|\[.*\]//g; s/>=/==/' > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint $(LOWEST)/bounds.txt --editable ".[cluster,s3]"
	touch $@

# What the last tests with PYTEST_ADDOPTS=--cov covered, by package.
coverage:
	@for folder in $$(find wardflow/* -prune -type d ! -name __pycache__) flows tasks; do \
	printf '%-22s %3s%%\n' $$folder $$($(BIN)/coverage report --format=total --include "$$folder/*"); done
	@printf '%-22s %3s%%\n' total $$($(BIN)/coverage report --format=total)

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
