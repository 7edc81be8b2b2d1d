# Each target sets up .venv/ on first use. It needs Python 3 and make, but no conda.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
RUN := "$(VENV)/bin/python"
MICROMAMBA := $(or $(shell command -v micromamba),$(CURDIR)/.bootstrap/conda/bin/micromamba)

# One thread for each worker: more only fight over the cores.
PYTEST := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 $(RUN) -m pytest -n auto --maxprocesses 4 --dist worksteal
PIP := $(RUN) -m pip install --quiet --root-user-action ignore
EXTRAS := app,research,onnx

.PHONY: install demo test test-lowest lint
install: .venv/.installed

# INPUT is one file, folder or pattern. It reaches the shell as a variable, so any name is safe.
demo: export PHOTOS := $(value INPUT)
demo: .venv/.installed
	$(RUN) demo/demo.py $${PHOTOS:+--input "$$PHOTOS"}

test: .venv/.installed-dev
	$(PYTEST)

# A few tests of each dependency's use, with its lowest allowed version ahead of the installed one.
# None of them needs the tests' trained model, which would take most of the time.
test-lowest: .venv/.lowest
	PYTHONPATH="$(VENV)/lowest" $(PYTEST) tests/io tests/survey/test_exports.py \
		tests/data/test_background.py tests/data/test_copies.py tests/data/test_formats.py \
		tests/evaluation/test_saved_results.py tests/test_shipped.py \
		-k "(not test_shipped or two_animals and small) \
		and not (as_a_viewer or is_no_photo or not_this_networks)"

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
	$(PIP) --editable ".[$(EXTRAS)]"
	touch $@

.venv/.installed-dev: .venv/.installed
	$(PIP) --editable ".[$(EXTRAS),dev]"
	touch $@

.venv/.lowest: .venv/.installed-dev tools/lowest_versions.py
	rm -rf .venv/lowest
	$(RUN) tools/lowest_versions.py > .venv/lowest.txt
	$(PIP) --target .venv/lowest --no-deps --no-compile --only-binary :all: -r .venv/lowest.txt
	touch $@
