# Every target but `lowest` builds .venv first: with R if micromamba, mamba or conda is present, and otherwise without.

CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)) $(MAMBA_EXE) $(CONDA_EXE))
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
LOWEST ?= .venv-lowest
LOWEST_TESTS ?= tests/test_dependencies.py

.PHONY: demo test lint docs bench calibrate lowest

demo: $(READY)
	$(BIN)/metabostat demo

# Idle threads of OpenBLAS would otherwise spin on the cores that the other workers need.
test: $(READY)
	OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(READY)
	$(BIN)/mkdocs build --strict --quiet

bench: $(READY)
	$(BIN)/python -m pip install --quiet -e ".[bench]"
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.run

calibrate: $(READY)
	$(BIN)/python -m benchmarks.calibration

# The oldest version of each library that pyproject.toml allows, without R. Give PYTHON=python3.11, the oldest Python.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct -r pyproject.toml --extra cluster --extra anndata
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) pytest hypothesis openpyxl
	$(LOWEST)/bin/python -m pytest $(LOWEST_TESTS)

$(READY): environment.yml pyproject.toml
	rm -rf .venv
ifeq ($(CONDA),)
	@echo "No micromamba, mamba or conda was found: building .venv without R. The native engine will be used."
	$(PYTHON) -m venv .venv
else
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --quiet --prefix "$(CURDIR)/.venv" --file environment.yml
endif
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@
