PYTHON ?= python3
BIN := .venv/bin
EXTRAS := local,langchain,mcp,otel,temporal,tune,dev
QUICK := tests/loop tests/nodes/test_loop.py tests/nodes/test_nodes.py tests/nodes/test_judging.py \
	tests/engine/test_limits.py tests/engine/test_forking.py tests/spec/test_graph_files.py
QUESTION ?= What is the default cutoff of the function that returns close matches for a word?

.PHONY: demo test scripted quick lint bench pins

demo: .venv/installed  ## Answer a question from Python's own documentation, on the embedded model.
	@$(BIN)/python stores/python_docs.py stores/docs/python
	$(BIN)/cogloom run graphs/research.yaml "$(QUESTION)"

test: .venv/installed  ## Everything that CI runs.
	@$(BIN)/python -m compileall -q src  # Under PYTHONDONTWRITEBYTECODE, each command that a test starts would compile it.
	$(MAKE) --no-print-directory -j 2 lint scripted
	$(BIN)/pytest -m live

scripted: .venv/installed
	$(BIN)/pytest -n 3 -m "not live" --durations 30

quick: .venv/installed  ## About a minute: ruff, and the tests of the loop and the engine that start no server.
	$(BIN)/ruff check .
	$(BIN)/pytest -n 2 -q $(QUICK)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/viewer_speed.py

pins:  ## Move every pin to the newest version that pyproject.toml allows.
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable ".[$(EXTRAS)]"
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Cogloom needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[$(EXTRAS)]"
	@$(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv/lib || true  # On every core, where pip would use one.
	@touch $@
