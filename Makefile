PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test docs

demo: .venv/plot
	$(BIN)/python docs/examples/demo.py

test: .venv/test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto --maxprocesses 8

docs: .venv/docs
	$(BIN)/sphinx-build -q -E -W --keep-going docs docs/_build
	@echo "The manual starts at docs/_build/index.html"

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra that is installed.
.venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
