# Each target makes the environment that it needs, in .venv.
PYTHON ?= python3
# The PyTorch that the tests and benchmarks use. With `make test TORCH=`, the networks' tests skip.
TORCH ?= torch==2.13.0
BIN := .venv/bin
PYTEST := -n 2 --dist worksteal
# Two test processes and their clusters share the cores.
test test-lowest: export OMP_NUM_THREADS := 1
# The tests start many processes, which should not each compile the source again, or fault in each array's pages anew.
test test-lowest: export PYTHONDONTWRITEBYTECODE :=
test test-lowest: export GLIBC_TUNABLES := glibc.malloc.mmap_threshold=268435456:glibc.malloc.trim_threshold=1073741824

.PHONY: demo test test-lowest bench

demo: .venv/.all
	$(BIN)/msgaze demo demo --overwrite

test: .venv/.dev $(if $(TORCH),.venv/.torch)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest $(PYTEST)

# The oldest versions that pyproject.toml allows, with the newest test tools, in an environment of their own.
test-lowest:
	uv venv --clear --python $(PYTHON) .venv-lowest
	uv pip compile --quiet --python .venv-lowest --resolution lowest-direct --no-deps --extra all --extra torch \
	  pyproject.toml --output-file .venv-lowest/lowest.txt >/dev/null
	uv pip install --python .venv-lowest --constraint .venv-lowest/lowest.txt --editable ".[dev,torch]"
	.venv-lowest/bin/pytest $(PYTEST)

bench: .venv/.torch .venv/.bench
	$(BIN)/python -m benchmarks $(WORKLOADS)

.venv/.torch: PINS := $(TORCH)
.venv/.%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]" $(PINS)
	touch $@
