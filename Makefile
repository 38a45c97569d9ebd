# Every target installs what it needs inside the checkout. Needs make, and python3 with pip.
PIXI ?= $(or $(shell command -v pixi),.tools/pixi/bin/pixi)
RUN := $(PIXI) run --frozen
INSTALLED := .pixi/installed

# Without cached bytecode, every process that the tests start compiles PyMC and its dependencies again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test lint docs demo install

test: lint docs
	$(RUN) pytest -n 2 --dist loadfile --no-loadscope-reorder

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
