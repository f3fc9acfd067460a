PYTHON ?= python3
DEVICE := .venv
FULL := .venv-dev
HOME_ASSISTANT := .venv-home-assistant

.PHONY: install demo demo-network test test-oldest test-services test-home-assistant test-tools test-install \
	test-hardware test-image hardware home-assistant lint

# Each environment is made on first use, and again when pyproject.toml changes.
$(DEVICE)/ready: pyproject.toml
	$(PYTHON) -m venv $(DEVICE)
	$(DEVICE)/bin/pip install --quiet --editable .
	$(DEVICE)/bin/python -m compileall -q edgepollen
	touch $@

$(DEVICE)/ready-for-tests: $(DEVICE)/ready
	$(DEVICE)/bin/pip install --quiet --editable '.[test]'
	touch $@

$(FULL)/ready: pyproject.toml
	$(PYTHON) -m venv $(FULL)
	$(FULL)/bin/pip install --quiet --no-compile --editable '.[dev,hardware,postgres,test,tools]'
	touch $@

.venv-oldest/ready: pyproject.toml tests/oldest.txt
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet --constraint tests/oldest.txt --editable '.[test]'
	touch $@

# Home Assistant needs Python 3.13, which conda-forge has for every system.
$(HOME_ASSISTANT)/ready: tests/home_assistant/requirements.txt
	test -x $(HOME_ASSISTANT)/bin/pip || micromamba create --quiet --yes --override-channels \
		--channel conda-forge --prefix $(CURDIR)/$(HOME_ASSISTANT) python=3.13 pip
	$(HOME_ASSISTANT)/bin/pip install --quiet --no-compile --requirement $<
	touch $@

home-assistant: $(HOME_ASSISTANT)/ready

install: $(DEVICE)/ready

demo: $(DEVICE)/ready
	$(DEVICE)/bin/edgepollen demo

demo-network: $(DEVICE)/ready
	$(DEVICE)/bin/edgepollen demo --network

test: $(DEVICE)/ready-for-tests
	$(DEVICE)/bin/pytest -n auto tests/device

test-oldest: .venv-oldest/ready
	.venv-oldest/bin/pytest -n auto tests/device

test-services: $(FULL)/ready
	$(FULL)/bin/pytest -n 2 tests/services

test-home-assistant: $(FULL)/ready $(HOME_ASSISTANT)/ready
	$(FULL)/bin/pytest tests/home_assistant

test-tools: $(FULL)/ready
	$(FULL)/bin/pytest -n 2 tests/tools

test-install: $(FULL)/ready
	$(FULL)/bin/pytest tests/install

test-hardware: $(FULL)/ready
	$(FULL)/bin/pytest tests/hardware

test-image: $(FULL)/ready
	$(FULL)/bin/pytest tests/image

hardware: $(FULL)/ready
	$(MAKE) -C hardware pages PYTHON=$(CURDIR)/$(FULL)/bin/python

lint: $(FULL)/ready
	$(FULL)/bin/ruff check .
	$(FULL)/bin/ruff format --check .
	$(FULL)/bin/lint-imports --no-cache
	$(FULL)/bin/mypy
