PYTHON ?= python3
BIN := .venv/bin
# uv installs the locked versions in a fraction of pip's time. It trusts the system's certificates.
UV := $(BIN)/uv --system-certs
INSTALL := $(UV) pip install --quiet --python $(BIN)/python
# An editable install copies these, and does not link them.
SHARED := $(wildcard src/opgauge/exporting/cmake/* src/opgauge/exporting/include/*)
# What opgauge sets for its own workers (processes.py): no spinning threads, and fewer page faults.
TUNED := OMP_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456

.PHONY: install demo test lint docs lock suite capture audit fuzz

install: .venv/installed

.venv/installed: requirements.lock pyproject.toml $(SHARED)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'uv>=0.13'
	$(INSTALL) --compile-bytecode -r requirements.lock
	$(INSTALL) --no-deps --reinstall --editable .
	$(BIN)/python -m compileall -q src
	touch $@

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" examples/demo/run

test: install
	$(BIN)/opgauge record --out build/catalog --force
	$(TUNED) $(BIN)/pytest -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m docs.tables

lock: install
	$(UV) pip compile --quiet --no-header --no-annotate --universal --python-version 3.11 \
		--extra all --group dev pyproject.toml -o requirements.lock

# Exits with 1, since these engines have real faults: see docs/findings.md.
suite: install
	mkdir -p build
	$(BIN)/opgauge run --suite --engine torch xnnpack portable onnxruntime \
		--json build/suite.json --html build/suite.html

# transformers needs another tokenizers than ExecuTorch brings, so it stays out of .venv.
build/transformers: | install
	$(INSTALL) --target $@ transformers "$$(grep -m1 -o '^numpy==[^ ]*' requirements.lock)"

capture: install build/transformers
	PYTHONPATH=build/transformers $(BIN)/opgauge run --dtypes f32 --engine onnxruntime \
		--from examples/capture/models.py:minilm --from examples/capture/models.py:resnet

audit: install build/transformers
	$(INSTALL) --no-deps --target build/polygraphy polygraphy
	PYTHONPATH=build/transformers:build/polygraphy $(BIN)/python -m benchmarks.audit

# FUZZ takes its options, as in: make fuzz FUZZ='--targets outputs --seconds 10'
fuzz: install
	$(INSTALL) --group fuzz
	$(BIN)/python -m fuzz $(FUZZ)
