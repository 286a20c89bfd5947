PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin

.PHONY: run test test-full lint bench messages

run: .venv/installed
	@FORMWORK_DATA_DIR="$${FORMWORK_DATA_DIR:-$(CURDIR)/data}" exec $(BIN)/formwork serve --port $(PORT)

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow" $(ARGS)

test-full: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.forms

# Needs GNU gettext.
messages: .venv/installed-dev
	$(BIN)/python manage.py makemessages -l ja --no-location --no-obsolete -i .venv -i tests -i data
	msgfmt --check -o portal/locale/ja/LC_MESSAGES/django.mo portal/locale/ja/LC_MESSAGES/django.po

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Formwork needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	@touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install --requirement requirements-dev.txt
	@touch $@
