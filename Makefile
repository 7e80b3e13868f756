# Each target does its own set-up. To choose the interpreter of a new .venv: make test PYTHON=python3.12
PYTHON ?= python3 python3.13 python3.12 python3.11
BIN := .venv/bin
INSTALLED := .venv/.installed
# Spark prefers JAVA_HOME to PATH, so both must name the Java that was checked.
WITH_JAVA := JAVA_HOME="$$(infra/ensure-java.sh .venv/jvm)" && export JAVA_HOME PATH="$$JAVA_HOME/bin:$$PATH" &&

.PHONY: test test-cluster demo bench gpu lint chromium s3 deploy-tools

# Many tests start a process, which would compile the source anew where Python is told to write no bytecode.
test: $(INSTALLED) chromium s3
	$(BIN)/python -m compileall -q kpiwatch assets pipelines ml
	$(WITH_JAVA) $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

test-cluster: $(INSTALLED) s3 deploy-tools
	$(WITH_JAVA) $(BIN)/pytest tests/cluster

demo: $(INSTALLED)
	$(WITH_JAVA) $(BIN)/kpiwatch demo kpiwatch-demo

bench: $(INSTALLED)
	$(WITH_JAVA) $(BIN)/python -m benchmarks.speed

# Needs a CUDA build of torch in .venv. The checks load nothing but `ml`.
gpu: $(INSTALLED)
	$(BIN)/pytest --confcutdir tests/ml tests/ml/model/test_cuda.py
	$(BIN)/python -m benchmarks.gpu

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@

$(BIN)/pip:
	@for python in $(PYTHON); do \
		if "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
			exec "$$python" -m venv .venv; \
		fi; \
	done; \
	echo "kpiwatch needs Python 3.11 or later (tried: $(PYTHON)). Install one, or name it: make PYTHON=..." >&2; \
	exit 1

s3: | $(BIN)/pip
	infra/ensure-s3.sh .venv/s3

deploy-tools: $(INSTALLED)
	infra/ensure-deploy.sh

# Never fails: only the browser tests need it.
chromium:
	@if ! command -v chromium >/dev/null && command -v apt-get >/dev/null; then \
		if [ "$$(id -u)" = 0 ]; then as_root=env; else as_root="sudo env"; fi; \
		$$as_root apt-get update; \
		$$as_root DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends chromium; \
	fi; \
	command -v chromium >/dev/null || echo "chromium is not on PATH, so the browser tests will be skipped." >&2
