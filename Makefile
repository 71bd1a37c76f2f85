PYTHON ?= python3
VENV ?= .venv
# What to install beside the package. Tests of an extra that is absent are skipped.
EXTRAS ?= test
PYTEST_ARGS ?= -n auto --dist loadfile

comma := ,
INSTALLED := $(VENV)/installed-$(subst $(comma),-,$(EXTRAS))

.PHONY: demo test install

demo: install
	$(VENV)/bin/python examples/demo.py

test: install
	$(VENV)/bin/python -m pytest $(PYTEST_ARGS)

install: $(INSTALLED)

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml setup.py $(wildcard recordio/_c/*) | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@
