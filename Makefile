.PHONY: demo test lint bench stampede chaos test-servers test-nacos test-deploy screenshot

# Most tests wait on servers, so more can run than there are cores.
export RUST_TEST_THREADS ?= 4

# A private Redis, a sample shop and a live view.
demo:
	@scripts/setup.sh demo
	cargo run -- demo

# Every test, against real servers on loopback. ONLY=name picks some.
test:
	@scripts/setup.sh test
	cargo test $(ONLY)

PAGE = src/daemon/web/page
lint:
	@scripts/setup.sh lint
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings
	cargo clippy --lib --no-default-features -- -D warnings
	shellcheck scripts/*.sh .ci/run examples/check.sh tests/apps/run.sh
	tests/apps/run.sh lint
	examples/check.sh lint python
	examples/check.sh lint node
	npx --yes --package typescript@5.9.3 tsc --project $(PAGE)
	cd $(PAGE) && npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings

# Takes docs/status.png again, and leaves other views of the status page in target/tmp.
screenshot:
	@scripts/setup.sh screenshot
	cargo test --test suite web::pictures -- --ignored

# ONLY=name picks one benchmark.
bench:
	@scripts/setup.sh bench
	cargo bench --bench speed -- $(ONLY)

# A crowd on one expiring key, with and without keepwarm; then what a Reader's hit costs.
ROUNDS ?= 3
stampede:
	@scripts/setup.sh bench
	STAMPEDE_ROUNDS=$(ROUNDS) cargo bench --bench stampede
	cargo bench --bench reader

# The fault suite. SEED=n repeats a run's faults; ONLY=single, sentinel or cluster picks one topology.
# It is optimised, since nine replicas of a debug build take up two cores.
MINUTES ?= 10
chaos:
	@scripts/setup.sh chaos
	CHAOS_MINUTES=$(MINUTES) CHAOS_SEED=$(SEED) cargo test --profile bench --test suite chaos::long_run_on_$(ONLY) -- \
		--ignored --nocapture --test-threads 3

# The tests again, on other versions of Redis, on Valkey and on MySQL. ONLY=name picks one server.
test-servers:
	@scripts/setup.sh test-servers
	scripts/test-servers.sh $(ONLY)

# The Nacos tests, against a real r-nacos. The first run builds it, which takes some minutes.
RNACOS ?= $(CURDIR)/target/tools/bin/rnacos
test-nacos:
	@scripts/setup.sh test-nacos
	test -x "$(RNACOS)" || cargo install rnacos --version 0.8.8 --locked --debug --root target/tools
	KEEPWARM_TEST_NACOS="$(RNACOS)" cargo test --test suite nacos::real -- --ignored

# The manifests against a real kube-apiserver, and the compose file, the systemd unit and the workflows.
test-deploy:
	@scripts/setup.sh test-deploy
	scripts/test-deploy.sh
