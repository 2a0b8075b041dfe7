# Every target does its own set-up. docs/install.md describes them.
PYTHON ?= python3
OUT ?= results/gpu-check

PREPARE := $(PYTHON) -m scripts.environment
RUN := .venv/bin/python -m
RUN_WITH_PEERS := .venv-bench/bin/python -m

.PHONY: help demo doctor test lint notebooks bench bench-quick bench-accuracy bench-features bench-uses bench-dask gpu-check
.NOTPARALLEL: # the targets share an environment

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' Makefile

demo: ## Train on a real table, on the GPU if there is one
	@$(PREPARE) demo
	@$(RUN) gpuboost demo $(ARGS)

doctor: ## Say what GPU, driver and CuPy were found
	@$(PREPARE) demo
	@$(RUN) gpuboost doctor $(ARGS)

test: ## Run the tests
	@$(PREPARE) test
	$(RUN) pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: ## Check style and types
	@$(PREPARE) lint
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy

notebooks: ## Run the notebooks; ARGS=--store keeps the new outputs
	@$(PREPARE) notebooks
	$(RUN) scripts.notebooks $(ARGS)

bench: ## Time whole fits beside XGBoost, LightGBM, CatBoost and bonsai-gbt
	@$(PREPARE) bench
	$(RUN_WITH_PEERS) benchmarks.fit $(ARGS)

bench-quick: ## The same, in its quick mode
	@$(PREPARE) bench
	$(RUN_WITH_PEERS) benchmarks.fit --quick $(ARGS)

bench-accuracy: ## Compare losses with no tuning on the tables in ARGS=folder, beside the peers' defaults
	@$(PREPARE) bench
	$(RUN_WITH_PEERS) benchmarks.accuracy $(ARGS)

bench-features: ## Time each feature of training beside XGBoost
	@$(PREPARE) bench
	$(RUN_WITH_PEERS) benchmarks.features $(ARGS)

bench-uses: ## Time tables, estimators, commands, model files, SHAP values and plots beside their peers
	@$(PREPARE) bench
	$(RUN_WITH_PEERS) benchmarks.uses $(ARGS)

bench-dask: ## Time training and prediction on a LocalCluster beside xgboost.dask
	@$(PREPARE) bench
	$(RUN_WITH_PEERS) benchmarks.clusters $(ARGS)

gpu-check: ## Run all that needs a GPU within 9 minutes, and write the results to OUT=folder
	@$(PYTHON) -m scripts.gpu_check "$(OUT)"
