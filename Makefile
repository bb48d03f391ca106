# Each target installs what it needs into .tools.
CARGO := scripts/with-tools rust -- cargo
WITH_CLUSTER := scripts/with-tools control-plane gce-discovery --
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))

.PHONY: demo test lint build bench debug

# `make demo KEEP=1` leaves everything running.
demo: debug
	scripts/with-tools control-plane -- "$(TARGET)/debug/demo" $(if $(KEEP),--keep)

# `make test ARGS=swap` runs the tests whose name holds "swap".
test: debug
	$(WITH_CLUSTER) $(CARGO) test --locked --workspace --no-fail-fast -- $(ARGS)
	$(WITH_CLUSTER) scripts/beside-google $(CARGO) test --locked --workspace --test e2e -- --ignored $(ARGS)

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- --deny warnings
	scripts/with-tools shellcheck -- shellcheck scripts/* .ci/run

build:
	$(CARGO) build --locked --release --package wasm-ccm

# `make bench ARGS=--help` lists the options.
bench: build debug
	WASM_CCM="$(TARGET)/release/wasm-ccm" $(WITH_CLUSTER) "$(TARGET)/debug/bench" $(ARGS)

debug:
	$(CARGO) build --locked --workspace
