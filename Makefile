PYTHON ?= python3
VENV ?= .venv
# Quoted, because the path to this folder may hold a space.
BIN := "$(abspath $(VENV))/bin"
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test docs outputs results parser wordnet

# TORCH picks a build, such as TORCH='torch --index-url https://download.pytorch.org/whl/cpu'.
# On a Mac, 2.13 needs macOS 14 and Apple Silicon. With an older macOS, give TORCH=torch.
TORCH ?= torch==2.13.0

$(VENV)/.installed: settings.ini setup.py
	$(PYTHON) -m venv --upgrade-deps $(VENV)
	$(BIN)/pip install -q $(TORCH)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

$(VENV)/.baselines: $(VENV)/.installed
	$(BIN)/pip install -q -e '.[baselines]'
	touch $@

demo: $(VENV)/.installed
	mkdir -p demo
	$(BIN)/kdgcn train examples/notes.csv -o demo/kdgcn.kdgcn --model kdgcn --views separate
	$(BIN)/kdgcn train examples/notes.csv -o demo/default.kdgcn --encoder none
	$(BIN)/kdgcn predict demo/default.kdgcn examples/new.csv

test: $(VENV)/.dev
	$(BIN)/ruff check nbs tests benchmarks setup.py
	$(BIN)/ruff format --check nbs tests benchmarks setup.py
	$(BIN)/ruff check --isolated --select F kdgcn
	$(BIN)/mypy
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && export KDGCN_CACHE="$$scratch/cache" OMP_NUM_THREADS=1 \
	&& cp -RP settings.ini nbs _quarto.yml "$$scratch" && (cd "$$scratch" && $(BIN)/nbdev_export) \
	&& diff -r -x data -x __pycache__ "$$scratch/kdgcn" kdgcn \
	&& $(BIN)/nbdev_test --n_workers 2 && $(BIN)/pytest -q -n 2

# Run the notebooks and store their outputs, which are what the site shows.
# The destination is absolute, because the guides change their working folder.
NOTEBOOKS ?= $(wildcard nbs/*.ipynb nbs/*/*.ipynb)
outputs: $(VENV)/.dev
	for nb in $(NOTEBOOKS); do \
	(cd $$(dirname $$nb) && nb=$$(basename $$nb) && $(BIN)/exec_nb $$nb --dest "$$PWD/$$nb" --exc_stop) || exit 1; done
	$(BIN)/nbdev_clean

docs: $(VENV)/.dev
	@command -v quarto >/dev/null || { echo "make docs needs Quarto on PATH: see https://quarto.org"; exit 1; }
	rm -rf _proc
	$(BIN)/nbdev_docs
	$(BIN)/nbdev_readme
	perl -pi -e 's|\]\((?:\./)?([\w/]+\.ipynb)|](nbs/$$1|g; s|src="(\w+\.svg)|src="nbs/$$1|g' README.md

# Fills in the rows that are missing; delete results/ first to make them all again.
results: $(VENV)/.baselines
	OMP_NUM_THREADS=1 $(BIN)/kdgcn reproduce all
	$(BIN)/python -m benchmarks

parser: $(VENV)/.installed
	$(BIN)/python -c "from kdgcn.knowledge.parser_training import train_parser; \
	train_parser(*(f'$(KDGCN_EXTRA)/treebank/en_ewt-ud-{s}.conllu.gz' for s in ('train', 'dev')), 'kdgcn/data/parser.safetensors')"

WORDNET ?= /usr/share/wordnet
wordnet: $(VENV)/.installed
	$(BIN)/python -c "from kdgcn.knowledge.wordnet_table import derive_wordnet; \
	derive_wordnet('$(WORDNET)', 'kdgcn/data/wordnet.npz')"
