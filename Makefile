PYTHON ?= python3
VENV ?= .venv
# What to install beside the package. Tests of an extra that is absent are skipped.
EXTRAS ?= test
PYTEST_ARGS ?= -n auto --dist loadfile

comma := ,
INSTALLED := $(VENV)/installed-$(subst $(comma),-,$(EXTRAS))
SOURCES := pyproject.toml setup.py $(wildcard recordio/_c/*)

.PHONY: demo test install wheel

demo: $(VENV)/installed
	$(VENV)/bin/python examples/demo.py

test: install
	$(VENV)/bin/python -m pytest $(PYTEST_ARGS)

install: $(INSTALLED)

wheel:
	.ci/wheel

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

# The demo needs no extra.
$(VENV)/installed: $(SOURCES) | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(INSTALLED): $(SOURCES) | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@ $(VENV)/installed
