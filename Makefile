PYTHON ?= python3
BIN := .venv/bin
EXTRAS := local,langchain,mcp,otel,temporal,tune,dev
QUICK := tests/loop tests/nodes/test_loop.py tests/nodes/test_nodes.py tests/nodes/test_judging.py \
	tests/engine/test_limits.py tests/engine/test_forking.py tests/spec/test_graph_files.py
# What `beside` and `oldest` run on the wheel: a few tests for each library that Cogloom depends on.
SAMPLE := tests/server/test_serving.py tests/tools/test_tools.py tests/tools/test_documents.py tests/memory/test_memory.py \
	tests/models/test_endpoints.py tests/api/test_langgraph_nodes.py tests/stores/test_storage.py \
	tests/cli/test_cli.py tests/spec/test_check.py tests/hooks/test_tracing.py tests/viewer/test_draw.py
SAMPLE_TOOLS := hypothesis langchain-openai langgraph-checkpoint-sqlite openai pandas playwright psutil pytest python-docx
SCRATCH ?= build
# Left out are the tests that need schemathesis, langchain-aws, or the mcp extra for the help desk's graph.
PYTEST_SAMPLE = -m pytest -q -m "not live" -k "not (schemathesis or name_of_its_provider or shipped_graphs)" $(SAMPLE)
QUESTION ?= What is the default cutoff of the function that returns close matches for a word?

.PHONY: demo test scripted quick lint bench pins wheel beside oldest

demo: .venv/installed  ## Answer a question from Python's own documentation, on the embedded model.
	@$(BIN)/python stores/python_docs.py stores/docs/python
	$(BIN)/cogloom run graphs/research.yaml "$(QUESTION)"

test: .venv/installed  ## Everything that CI runs.
	@$(BIN)/python -m compileall -q src  # Under PYTHONDONTWRITEBYTECODE, each command that a test starts would compile it.
	$(MAKE) --no-print-directory -j 2 lint scripted
	$(BIN)/pytest -m live $$(grep -rl --include="*.py" "mark.live" tests)

scripted: .venv/installed
	$(BIN)/pytest -n 3 --dist worksteal -m "not live" --durations 30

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

wheel:
	$(PYTHON) -m venv --clear $(SCRATCH)/tools
	$(SCRATCH)/tools/bin/pip install --quiet uv
	$(SCRATCH)/tools/bin/uv build --quiet --wheel --clear --out-dir $(SCRATCH)/wheel

beside: wheel  ## Test the wheel beside the newest releases of what LangChain's users have.
	$(PYTHON) -m venv --clear $(SCRATCH)/beside
	$(SCRATCH)/beside/bin/pip install --quiet "$$(echo $(SCRATCH)/wheel/*.whl)[langchain,otel,temporal,tune]" \
		"langgraph-cli[inmem]" langchain-mcp-adapters deepagents $(SAMPLE_TOOLS)
	$(SCRATCH)/beside/bin/pip list | grep -E '^(deepagents|langchain-mcp|langgraph|mcp|sse)'
	$(SCRATCH)/beside/bin/python $(PYTEST_SAMPLE) tests/installed/beside.py

oldest: wheel  ## Test the wheel on the oldest version of each dependency that pyproject.toml allows.
	$(SCRATCH)/tools/bin/uv pip compile --quiet pyproject.toml --python $(PYTHON) --resolution lowest-direct \
		$(foreach extra,langchain mcp otel temporal tune,--extra $(extra)) > $(SCRATCH)/oldest.txt
	$(PYTHON) -m venv --clear --without-pip $(SCRATCH)/oldest
	$(SCRATCH)/tools/bin/uv pip install --quiet --compile-bytecode --python $(SCRATCH)/oldest \
		--requirement $(SCRATCH)/oldest.txt $(SCRATCH)/wheel/*.whl $(SAMPLE_TOOLS)
	$(SCRATCH)/oldest/bin/python $(PYTEST_SAMPLE) tests/tools/test_mcp.py tests/tools/test_mcp_reconnecting.py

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
