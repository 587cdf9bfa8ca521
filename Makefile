# Every target sets up .venv from requirements.txt first, if it must.
PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
READY := .venv/ready
# Test processes run side by side, so each keeps to one thread.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: book test lab notebooks verify lint course pdf test-release bench lock clean

book: $(READY)  ## re-execute the chapters and build the site
	$(BIN)/python -m tools book

test: $(READY)  ## unit tests, and every stored output against a fresh run
	$(ONE_THREAD) $(BIN)/python -m pytest --nbval -n auto

lab: $(READY)  ## open the chapters in JupyterLab
	$(BIN)/jupyter lab chapters

notebooks: $(READY)  ## refresh the stored outputs; ONLY=07 picks chapters by name
	$(BIN)/python -m tools notebooks $(ONLY)

verify: $(READY)  ## rerun every check and store nothing; takes SEED=, SCALE= and ONLY=
	$(BIN)/python -m tools verify $(if $(SEED),--seed $(SEED)) $(if $(SCALE),--scale $(SCALE)) $(ONLY)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

course: $(READY)  ## student notebooks, instructor notebooks and slides
	$(BIN)/python -m tools course

pdf: $(READY)
	$(BIN)/python -m tools pdf

test-release: $(READY)  ## the wheel in a clean environment, and wrong theory must fail
	$(ONE_THREAD) $(BIN)/python -m pytest -m release -n auto --dist load tests

bench: .venv-bench/ready  ## time the package beside its peers; ONLY= picks rows
	.venv-bench/bin/python -m benchmarks $(ONLY)

lock:  ## needs uv
	uv pip compile --universal --python-version 3.11 --custom-compile-command "make lock" \
		pyproject.toml --extra chapters --group book --group test -o requirements.txt
	uv pip compile --universal --python-version 3.11 --custom-compile-command "make lock" \
		benchmarks/requirements.in -o benchmarks/requirements.txt

clean:
	rm -rf _build

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=/path/to/python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	@echo "Installing the locked packages into .venv; this takes a minute or two."
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation -e .
	touch $@

.venv-bench/ready: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet -r benchmarks/requirements.txt
	touch $@
