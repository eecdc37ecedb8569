# make train GAME=Seaquest [RECIPE=] [FRAMES=] [SEED=] [NAME=] [STORE=] [ARGS=]
# make resume RUN=runs/my-run [FRAMES=] [ARGS=]
# make test | lint | bench | chaos | setup

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# Some systems export NAME as the host's name.
ifeq ($(origin NAME),environment)
NAME :=
endif

# A variable as one shell word, whatever it holds: GAME="Montezuma's Revenge" stays whole.
quoted = '$(subst ','\'',$(value $1))'
option = $(if $(value $2),--$1=$(call quoted,$2))
unexport GAME RECIPE FRAMES SEED NAME STORE RUN ARGS

.PHONY: help train resume test lint bench chaos setup

help:
	@sed -n '1,3s/^# //p' Makefile

train: $(VENV)/.runtime
	@exec $(BIN)/dqn-dist train $(call quoted,GAME) $(call option,recipe,RECIPE) \
		$(call option,frames,FRAMES) $(call option,seed,SEED) $(call option,name,NAME) \
		$(call option,store,STORE) $(value ARGS)

ifneq ($(filter train,$(MAKECMDGOALS)),)
ifeq ($(value GAME),)
$(error Name a game, as in: make train GAME=Seaquest)
endif
endif

resume: $(VENV)/.runtime
	$(if $(value RUN),,$(error Name a run, as in: make resume RUN=runs/my-run))
	@exec $(BIN)/dqn-dist resume $(call quoted,RUN) $(call option,frames,FRAMES) $(value ARGS)

test: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(value ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(value ARGS)

chaos: $(VENV)/.runtime
	$(BIN)/python -m benchmarks.chaos $(value ARGS)

setup: $(VENV)/.dev

$(VENV)/.runtime: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"dqn-dist needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12 ...")'
	@echo "Setting up $(VENV). The first time, this takes a few minutes." >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@$(INSTALL) --editable . >&2
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.runtime
	$(INSTALL) --editable '.[$*]'
	@touch $@
