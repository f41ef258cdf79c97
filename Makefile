PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint format requirements system-packages

demo: $(READY)
	$(BIN)/renal demo

test: $(READY) system-packages
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

# Resolves everything in one go, with uv. Versions already pinned stay where they can.
requirements:
	uv pip compile pyproject.toml --all-extras --python $(PYTHON) --no-annotate --no-header \
		--quiet --output-file requirements.txt
	echo monailabel==0.8.5 >> requirements.txt

system-packages:
	@sh .ci/system-packages

# A few files in other projects' packages are not valid Python, so compiling may complain.
$(READY): requirements.txt pyproject.toml .python-version
	[ "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile --no-deps --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	$(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib || true
	touch $@
