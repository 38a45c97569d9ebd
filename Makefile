# Every target installs what it needs inside the checkout. Needs make, and python3 with pip.
PIXI ?= $(or $(shell command -v pixi),.tools/pixi/bin/pixi)

# Intel Macs are missing because JAX has no wheels for them.
PLATFORM.Linux-x86_64 := linux-64
PLATFORM.Linux-aarch64 := linux-aarch64
PLATFORM.Darwin-arm64 := osx-arm64
PLATFORM := $(or $(PLATFORM.$(shell uname -s)-$(shell uname -m)),$(error Needs Linux, or macOS on ARM))
# pixi solves every platform that its manifest lists, so the others each get a copy that lists only them.
MANIFEST := $(if $(filter linux-64,$(PLATFORM)),,.pixi/$(PLATFORM)/)pyproject.toml
RUN := $(PIXI) run --frozen --manifest-path $(MANIFEST)
INSTALLED := .pixi/installed
R_INSTALLED := .pixi/r/installed
RSCRIPT := .pixi/r/bin/Rscript

# Without cached bytecode, every process that the tests start compiles PyMC and its dependencies again.
unexport PYTHONDONTWRITEBYTECODE

PYTEST := pytest -n 2 --dist loadfile --no-loadscope-reorder
# What compiles little or nothing.
QUICK := tests/replace tests/networks/test_layerwise.py \
	$(patsubst %,tests/test_%.py,divergences harness inputs prior) --deselect tests/test_harness.py::test_gradients \
	$(patsubst %,tests/exchangeability/test_%.py,bad_input cache check dutch_book)

# These reach each sampler, each backend and the extras.
FITS := tests/test_inference.py tests/test_bambi.py tests/networks/test_case_studies.py \
	tests/stan/test_compile.py tests/exchangeability/test_executors.py
LOWEST := .tools/lowest
# Not transformers, for which PyPI would supply gigabytes of CUDA.
LOWEST_EXTRAS := $(patsubst %,--extra %,bambi dask jax nutpie stan)
UV := .tools/uv/bin/uv

.PHONY: test pytest test-all test-lowest quick lint docs tutorials demo install

# All at once, so that no core waits while a tutorial compiles.
test: $(INSTALLED)
	$(MAKE) --jobs 3 --keep-going lint docs pytest

pytest: $(INSTALLED)
	$(RUN) $(PYTEST) -m "not slow" --no-skips

test-all: lint docs $(R_INSTALLED)
	NUMBA_OPT=3 $(RUN) $(PYTEST) --no-skips

# The lowest version of each dependency that pyproject.toml allows, with the newest tools that suit them.
test-lowest: $(INSTALLED) | $(UV)
	$(RUN) $(UV) venv --clear $(LOWEST)
	$(UV) pip compile --python $(LOWEST) --resolution lowest-direct $(LOWEST_EXTRAS) pyproject.toml > $(LOWEST)/pins.txt
	$(UV) pip install --python $(LOWEST) --requirements $(LOWEST)/pins.txt --group dev --editable .
	PYTENSOR_FLAGS=base_compiledir=$(LOWEST)/cache $(RUN) $(LOWEST)/bin/python -m $(PYTEST) -m "not slow" $(QUICK) $(FITS)

quick: lint
	$(RUN) $(PYTEST) -m "not slow" $(QUICK)

lint: $(INSTALLED)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

docs: $(INSTALLED)
	rm -rf site jupyter_execute
	$(RUN) sphinx-build --fail-on-warning --quiet docs site

# Runs every tutorial: first those whose output is stored, and then the rest as the site is built.
tutorials: $(INSTALLED) $(RSCRIPT)
	PATH="$(abspath $(dir $(RSCRIPT))):$$PATH" $(RUN) python scripts/stored_outputs.py
	$(MAKE) docs

demo: $(INSTALLED)
	$(RUN) python scripts/readme_example.py
	$(RUN) python -m case_studies.breast_cancer

install: $(INSTALLED)

$(INSTALLED): $(MANIFEST) | $(PIXI)
	$(PIXI) install --manifest-path $<
	touch $@

$(R_INSTALLED): tests/stan/r.toml | $(PIXI)
	mkdir -p $(@D)
	sed 's|"linux-64"|"$(PLATFORM)"|' $< > $(@D)/pixi.toml
	$(PIXI) install --manifest-path $(@D)/pixi.toml
	touch $@

# R needs the compilers and the variables of its own environment.
$(RSCRIPT): $(R_INSTALLED)
	mkdir -p $(@D)
	printf '#!/bin/sh\nexec "$$PIXI_EXE" run --quiet --frozen --manifest-path "$${0%%/*}/../pixi.toml" Rscript "$$@"\n' > $@
	chmod +x $@

.pixi/%/pyproject.toml: pyproject.toml
	mkdir -p $(@D)
	sed -e 's|"linux-64"|"$*"|' -e 's|path = "\."|path = "../.."|' $< > $@

$(UV):
	python3 -m pip install --quiet --upgrade --target .tools/uv uv

.tools/pixi/bin/pixi:
	python3 -m pip install --quiet --upgrade --target .tools/rattler py-rattler
	PYTHONPATH=.tools/rattler python3 scripts/fetch_pixi.py .tools/pixi
