# Each target sets up .venv/ on first use. It needs Python 3 and make, but no conda.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
RUN := "$(VENV)/bin/python"
MICROMAMBA := $(or $(shell command -v micromamba),$(CURDIR)/.bootstrap/conda/bin/micromamba)

.PHONY: install demo test lint
install: .venv/.installed

# INPUT is one file, folder or pattern. It reaches the shell as a variable, so any name is safe.
demo: export PHOTOS := $(value INPUT)
demo: .venv/.installed
	$(RUN) demo/demo.py $${PHOTOS:+--input "$$PHOTOS"}

test: .venv/.installed-dev
	$(RUN) -m pytest

lint: .venv/.installed-dev
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	"$(VENV)/bin/lint-imports"

.venv/.conda: environment.yml
	test -x "$(MICROMAMBA)" || $(PYTHON) tools/get_micromamba.py .bootstrap
	"$(MICROMAMBA)" $(if $(wildcard .venv/conda-meta),install,create) --yes --quiet \
		--prefix "$(VENV)" --override-channels --channel conda-forge --file environment.yml
	touch $@

.venv/.installed: .venv/.conda pyproject.toml setup.py
	$(RUN) -m pip install --quiet --root-user-action ignore --editable ".[research,onnx]"
	touch $@

.venv/.installed-dev: .venv/.installed
	$(RUN) -m pip install --quiet --root-user-action ignore --editable ".[research,onnx,dev]"
	touch $@
