# Everything installs into a virtual environment, so PYTHON=python3.13 VENV=.venv313 tests another Python.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
SOURCES := $(shell find goarray pjrt pybind python -type f -not -name '*.pyc' -not -name '*.so' -not -name _facade.pyi -not -path '*.egg-info/*') \
	go.mod setup.py pyproject.toml

.PHONY: example test test-go test-py lint benchmark soak

example: $(VENV)/.installed
	$(BIN)/python examples/mlp.py

test: test-go test-py

test-go: $(VENV)/.installed
	VIRTUAL_ENV=$(abspath $(VENV)) go test -race ./...

test-py: $(VENV)/.test-tools
	$(BIN)/python -m pytest -q

soak: $(VENV)/.test-tools
	GOARRAY_SOAK_ROUNDS=1000000 $(BIN)/python -m pytest -q -s tests_py/test_soak.py

benchmark: $(VENV)/.test-tools
	$(BIN)/python benchmarks/run.py

lint: $(VENV)/.test-tools
	$(BIN)/pip install -q ruff==0.17.8 mypy==2.5.0 types-setuptools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python pybind/facade_stub.py
	$(BIN)/mypy
	@unformatted=$$(gofmt -l goarray pjrt pybind tests_go); test -z "$$unformatted" || { echo "gofmt: $$unformatted"; exit 1; }
	go vet ./...
	go run honnef.co/go/tools/cmd/staticcheck@v0.8.2 ./...

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(SOURCES) | $(BIN)/python
	rm -rf build
	$(BIN)/pip install -q .
	touch $@

$(VENV)/.test-tools: $(VENV)/.installed
	$(BIN)/pip install -q $$($(BIN)/python -c \
		"import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['test'])")
	touch $@
