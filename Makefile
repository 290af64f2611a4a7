CARGO_TARGET_DIR ?= $(CURDIR)/target
export CARGO_TARGET_DIR

# One profile and one set of packages, so that librdkafka and PROJ are compiled once.
EVERYTHING := --release --workspace --locked
STACK := tests/stack
export STACK_CULVERT := $(CARGO_TARGET_DIR)/release/culvert
export PYTHONDONTWRITEBYTECODE := 1
DRILL := $(STACK)/tool python -m tests.drill --culvert $(STACK_CULVERT)
PYTEST := $(STACK)/with $(STACK)/tool pytest --quiet -p no:cacheprovider
SEED ?= 1
# These tests need the machine to themselves, and would hold up the rest while they waited for it.
ALONE := stock_mosquitto
# These crates skip the slow link of a test binary, so a unit test in one would never run.
UNTESTED = $(patsubst %/Cargo.toml,%/src,$(shell grep -l '^test = false' */*/Cargo.toml))

.PHONY: demo test drill test-deploy test-frost test-clients test-timescale lint bench bench-peers bench-wide soak build

demo: build ## Watch an outage and its backfill on the console
	@$(STACK)/install servers
	@$(STACK)/with $(STACK)/demo $(STACK_CULVERT)

test: lint ## Lint, then test on real servers; T=name picks tests
	@$(STACK)/install servers
	@$(STACK)/tool cargo test $(EVERYTHING) --no-run
	@$(STACK)/with cargo test $(EVERYTHING) --no-fail-fast -- --test-threads=10 $(or $(T),--skip $(ALONE))
	$(if $(T),,@$(STACK)/with cargo test $(EVERYTHING) --test pipeline -- $(ALONE))
	@$(PYTEST) -n 4 --dist loadfile tests/acceptance $(if $(T),-k "$(T)" || test $$? = 5)
	$(if $(T),,$(DRILL) --seed 1006 --readings 20000 --faults 8)

drill: build ## A million readings through 100 faults; SEED=n picks another run
	@$(STACK)/install servers checks
	$(DRILL) --seed $(SEED) --readings 1000000 --faults 100 --brokers 3

test-deploy: build ## Try the chart, the image and the Compose file
	@$(STACK)/install servers checks deploy
	@$(PYTEST) tests/deploy

test-frost: build ## Test sensorthings-sink on the FROST-Server at URL=http://HOST:PORT/FROST-Server/v1.1
	@$(STACK)/install servers checks
	@STACK_FROST_URL='$(URL)' $(PYTEST) tests/acceptance/test_sensorthings.py

test-clients: ## Open every layer with GDAL and QGIS
	@$(STACK)/install build servers clients
	@$(STACK)/with cargo test $(EVERYTHING) --test pipeline -- --ignored --nocapture gdal_and_qgis

test-timescale: ## Test history on the TimescaleDB at URL=postgresql://SUPERUSER@HOST:PORT/postgres
	@$(STACK)/install build servers
	@$(STACK)/with env 'STACK_DATABASE_URL=$(URL)' cargo test $(EVERYTHING) --test pipeline -- --include-ignored history::

lint:
	@$(STACK)/install build checks
	@! grep -rlF '#[cfg(test)]' $(UNTESTED) || { echo 'These tests never run. Remove "test = false" from the crate.'; false; }
	$(STACK)/tool cargo fmt --all --check
	$(STACK)/tool cargo clippy $(EVERYTHING) --all-targets -- --deny warnings
	$(STACK)/tool shellcheck --external-sources .ci/run compose/make-passwords compose/mosquitto/start $(addprefix $(STACK)/,demo env.sh install serve tool with)
	$(STACK)/tool ruff check --no-cache tests
	$(STACK)/tool ruff format --no-cache --check tests
	$(STACK)/tool mypy --strict --follow-imports=silent --cache-dir=$(CARGO_TARGET_DIR)/mypy tests/*.py tests/drill tests/long tests/peers tests/wide
	cd services/console && ../../$(STACK)/tool npm ci --silent --ignore-scripts --prefer-offline && ../../$(STACK)/tool npm run --silent lint

bench: build ## Measure; T=name picks benchmarks
	@$(STACK)/install servers checks
	@$(STACK)/tool cargo bench --workspace --locked --bench pipeline --no-run
	@$(STACK)/with cargo bench --workspace --locked --bench pipeline -- $(T)
	$(if $(filter console,$(or $(T),console)),$(STACK)/with $(STACK)/tool python -m tests.long.bench_console)

bench-peers: build ## Measure beside mq-bridge; T=name picks measures
	@$(STACK)/install servers checks
	$(STACK)/tool pip install --quiet --requirement tests/peers/requirements.txt
	@$(STACK)/with $(STACK)/tool python -m tests.peers $(T)

bench-wide: build ## Time everything at several sizes; T=name picks sections
	@$(STACK)/install servers checks
	@$(STACK)/with $(STACK)/tool python -m tests.wide $(T)

soak: build ## Watch memory through 30 minutes of steady traffic
	@$(STACK)/install servers checks
	@$(STACK)/with $(STACK)/tool python -m tests.long.soak

build:
	@$(STACK)/install build
	$(STACK)/tool cargo build $(EVERYTHING)
