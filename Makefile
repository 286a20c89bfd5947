PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
# More processes than cores, because these tests spend much of their time waiting.
PYTEST := $(BIN)/pytest --dist loadfile

.PHONY: run test test-full lint bench soak messages programs servers

run: .venv/installed
	@FORMWORK_DATA_DIR="$${FORMWORK_DATA_DIR:-$(CURDIR)/data}" exec $(BIN)/formwork serve --port $(PORT)

test: .venv/installed-dev programs
	$(PYTEST) -n 3 -m "not slow" $(ARGS)

test-full: .venv/installed-dev programs servers
	$(PYTEST) -n 4 $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.forms

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

# Needs GNU gettext.
messages: .venv/installed-dev
	$(BIN)/python manage.py makemessages -l ja --no-location --no-obsolete -i .venv -i tests -i data
	msgfmt --check -o portal/locale/ja/LC_MESSAGES/django.mo portal/locale/ja/LC_MESSAGES/django.po

programs: .venv/installed-dev
	@command -v zip >/dev/null || .ci/install-packages zip
	@test -n "$$FORMWORK_TEST_CHROMIUM" || { command -v chromium || command -v chromium-browser || command -v google-chrome; } >/dev/null \
		|| .ci/install-packages chromium || $(BIN)/playwright install chromium

servers:
	@test -e /usr/lib/rabbitmq/bin/rabbitmq-server || .ci/install-packages rabbitmq-server

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Formwork needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	@touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install --requirement requirements-dev.txt
	@touch $@
