# Every target installs what it needs inside the checkout. Needs make, and python3 with pip.
PIXI ?= $(or $(shell command -v pixi),.tools/pixi/bin/pixi)
RUN := $(PIXI) run --frozen
INSTALLED := .pixi/installed

# Without cached bytecode, every process that the tests start compiles PyMC and its dependencies again.
unexport PYTHONDONTWRITEBYTECODE

PYTEST := pytest -n 2 --dist loadfile --no-loadscope-reorder
# The files that compile little or nothing.
QUICK := tests/replace tests/networks/test_layerwise.py \
	$(patsubst %,tests/test_%.py,divergences inputs prior) \
	$(patsubst %,tests/exchangeability/test_%.py,bad_input cache check dutch_book)

.PHONY: test test-all quick lint docs demo install

test: lint docs
	$(RUN) $(PYTEST) -m "not slow"

test-all: lint docs
	$(RUN) $(PYTEST)

quick: lint
	$(RUN) $(PYTEST) -m "not slow" $(QUICK)

lint: $(INSTALLED)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

docs: $(INSTALLED)
	$(RUN) mkdocs build --strict

demo: $(INSTALLED)
	$(RUN) python -m case_studies.breast_cancer

install: $(INSTALLED)

$(INSTALLED): pyproject.toml | $(PIXI)
	$(PIXI) install
	touch $@

.tools/pixi/bin/pixi:
	python3 -m pip install --quiet --upgrade --target .tools/rattler py-rattler
	PYTHONPATH=.tools/rattler python3 scripts/fetch_pixi.py .tools/pixi
