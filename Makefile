PYTHON ?= python3
VENV ?= .venv
DIST ?= dist
BIN := $(VENV)/bin

.PHONY: demo test test-engines test-servers verify-flags lint docs releases wheel benchmarks

demo: $(VENV)/.installed  ## Set up, and check a sample server log.
	$(BIN)/unrender check samples/check/vllm.log -o pretty --fail-on never

test: $(VENV)/.installed-dev  ## Set up, and run the tests that need no engine.
	$(BIN)/pytest -q -n auto

test-engines: $(VENV)/.installed-dev  ## Run the tests against the real engines and servers.
	$(BIN)/pytest -q -m engines

test-servers: $(VENV)/.installed-dev  ## Run the tests against the HTTP servers of vLLM, SGLang, mlx-lm, llama.cpp and Ollama.
	$(BIN)/pytest -q -m real_servers
verify-flags: $(VENV)/.installed-dev  ## Run the table of model families on the real engines. Takes ENGINES and TEMPLATES.
	$(BIN)/python -m benchmarks.launch_flags $(ENGINES) $(if $(TEMPLATES),--templates "$(TEMPLATES)")

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev  ## Write the generated pages and the pictures again.
	$(BIN)/python docs/generate_formats.py
	$(BIN)/python docs/generate_findings.py
	$(BIN)/python docs/pictures.py

releases: $(VENV)/.installed-dev  ## Run the engines, and write the table of releases. Set TEMPLATES to llama.cpp's models/templates.
	$(BIN)/python -m benchmarks.releases --templates $(TEMPLATES)

wheel: $(VENV)/.installed  ## Build a compiled wheel into dist/. It needs a C compiler.
	HATCH_BUILD_HOOKS_ENABLE=1 $(BIN)/uv build --wheel --python $(BIN)/python --out-dir $(DIST)

benchmarks: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "unrender needs Python 3.11 or newer: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[models,engines,proxy]'
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.installed
