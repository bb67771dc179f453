PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint weights

demo: .venv/.demo
	$(BIN)/wordepth-export --fp16 --out build/demo/bundle
	$(BIN)/python examples/demo.py build/demo/bundle build/demo/demo.jpg

test: .venv/.dev
	$(BIN)/pytest

test-slow: .venv/.dev
	$(BIN)/pytest -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

weights: .venv/.demo
	$(if $(DATA),,$(error Name the NYU Depth V2 folder: make weights DATA=path/to/nyu))
	$(BIN)/wordepth train --data "$(DATA)" --out runs/indoor
	$(BIN)/wordepth train --data "$(DATA)" --out runs/polish --preset indoor-polish --init runs/indoor/last.safetensors
	$(BIN)/python -m wordepth.training.ship runs/polish/last.safetensors "$(DATA)"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[cpu,train]"
	touch $@

.venv/.dev: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[cpu,train,dev]"
	touch $@ .venv/.demo
