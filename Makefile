# Each target sets up .venv first. Python 3.11 or later and make are all that it needs.
PYTHON ?= python3
VENV ?= .venv
# What `test` installs. CI gives a wheel.
PACKAGE ?= --editable .
BIN := $(VENV)/bin
# Two test workers fill two cores, so the libraries' own threads would only wait on each other.
ONE_CORE_EACH := OMP_WAIT_POLICY=PASSIVE OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1
# glibc keeps freed arrays for the next ones, which saves most of the tests' page faults.
KEEP_MEMORY := MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=1000000000

.PHONY: app demo test lowest clean

app: $(VENV)/.product
	$(BIN)/tabveil app

demo: $(VENV)/.product
	mkdir -p demo
	$(BIN)/tabveil split examples/adult.csv.gz -o demo/train.csv --holdout demo/holdout.csv
	$(BIN)/tabveil synth demo/train.csv --schema examples/adult.toml --epsilon 1 \
		--save demo/adult.tvl --card demo/card.html -o demo/adult.csv
	$(BIN)/tabveil audit demo/train.csv demo/adult.csv --holdout demo/holdout.csv \
		--schema examples/adult.toml --target income --sensitive sex -o demo/report.html

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPY_NUM_WORKERS=2 $(BIN)/mypy
	$(BIN)/lint-imports
	$(ONE_CORE_EACH) $(KEEP_MEMORY) $(BIN)/pytest --numprocesses=2 --dist=loadfile \
		--no-loadscope-reorder

lowest:
	PYTHON=$(PYTHON) .ci/lowest

clean:
	rm -rf $(VENV) demo

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check $(PACKAGE)'[dev]'
	touch $@ $(VENV)/.product
