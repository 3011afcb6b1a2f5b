PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal
TORCH := $(shell grep '^torch==' constraints.txt)
ON_SERVERS := tests/store/test_store.py tests/store/test_summaries.py tests/store/test_pruning.py \
  tests/reports/test_counting.py tests/formats/test_loading.py tests/formats/test_export.py \
  tests/dashboard/test_views.py tests/dashboard/test_changes.py tests/evaluation/test_functions.py \
  tests/cli/test_runs.py tests/cli/test_transfer.py tests/guidelines/test_files.py tests/pipeline

# Some images set this, and each of the many processes that the tests start would then compile the source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo quick test test-servers test-wheel lint format pins

setup: .venv/.ready

# The default Linux build of PyTorch brings gigabytes of CUDA libraries. Take a CPU build from a
# local wheel or from PyTorch's own index where there is one; the last line installs it otherwise.
.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	@$(PIP) --no-deps --no-index $(TORCH) 2>/dev/null \
	  || $(PIP) --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu $(TORCH) \
	  || echo "No CPU-only PyTorch found; installing the default build."
	$(PIP) --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: setup
	$(BIN)/surefoot demo

quick: lint
	$(PYTEST) -m 'not slow'

test: lint
	$(PYTEST)

# `test` beside a throwaway PostgreSQL and Chroma server. The store's tests then run again on those.
test-servers: setup
	$(BIN)/python -m tests.replicas.servers sh -c '$(MAKE) test && $(PYTEST) --servers $(ON_SERVERS)'

# The examples, with a built wheel ahead of the source. Each test works in a temporary folder.
test-wheel: setup
	rm -rf dist/installed
	$(PIP) --no-deps --target dist/installed .
	PYTHONPATH=$(CURDIR)/dist/installed $(PYTEST) -k 'test_the_example or needs_only_the_endpoint'

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

format: setup
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Pins what .venv holds now.
pins:
	{ echo '# Versions that `make setup` installs. Written by `make pins`.'; \
	  $(BIN)/python -m pip list --format freeze --exclude surefoot --exclude pip --exclude setuptools \
	  | sed 's/+cpu$$//'; } > constraints.txt
