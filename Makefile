# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin
# The pinned versions have no wheels for a Python that is newer than they are, and pip would compile them.
PINS := $$($(BIN)/python -c 'import sys; print("--constraint constraints.txt" * (sys.version_info < (3, 15)))')
INSTALL := $(BIN)/python -m pip install --quiet --prefer-binary $(PINS)
CPU_TORCH := $(INSTALL) --no-deps --retries 1 '$(shell grep '^torch==' constraints.txt)+cpu' 2>/dev/null
# With bytecode, or each process that a test starts would compile the package again.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -p xdist --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-quick test-embedded test-live test-lowest lint constraints

demo: .venv/.embedded
	$(BIN)/margin-agents demo

test: .venv/.dev
	$(PYTEST)

# It names its longest tests, so that a new slow one gets its mark.
test-quick: .venv/.dev
	$(PYTEST) --quick --durations 5

test-embedded: .venv/.dev .venv/.embedded
	$(BIN)/pytest -m embedded

test-live: .venv/.dev
	$(BIN)/pytest -m live

# A short test of each library, on the lowest versions that pyproject.toml allows.
LOWEST := --quiet --compile-bytecode --python .venv/lowest
test-lowest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install $(LOWEST) --resolution lowest-direct --editable '.[math,postgres,replay,server]'
	$(BIN)/uv pip install $(LOWEST) $(shell grep -E '^(pytest|pytest-asyncio|hypothesis)==' constraints.txt)
	.venv/lowest/bin/pytest -q --disable-warnings -o addopts=--import-mode=importlib \
		tests/answers tests/cli/test_commands.py \
		tests/evaluation/test_command.py tests/langchain/test_structured.py tests/pool/backends/test_ollama.py \
		tests/server/test_protocol.py tests/store/test_migrations.py tests/verify/sandbox/test_isolation.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what is installed now. Upgrade packages in .venv first.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,math,postgres,replay,server]'
	@touch $@

# On Linux the default PyTorch brings several GB of CUDA. So look for a CPU build, first where pip
# already looks and then at PyTorch's own index. On macOS the default is one.
.venv/.embedded: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing margin-agents and PyTorch (about 200 MB as a CPU build)."
	@$(CPU_TORCH) || $(CPU_TORCH) --index-url https://download.pytorch.org/whl/cpu \
		|| echo "Taking PyTorch's default build. On Linux that is several GB."
	$(INSTALL) --editable '.[embedded,server]'
	@touch $@
