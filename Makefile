GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
VERSION ?= $(shell git describe --tags --always --dirty)
# One test or package: make test RUN=TestName PKG=./devices
RUN ?= .
PKG ?= ./...

.PHONY: help demo notes build test test-js test-browser lint chaos bench fuzz release

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-13s %s\n", $$1, $$2 }' Makefile

demo: ## Watch changes become invalidations and pushes
	@go run ./cmd/synchint demo

notes: clients/js/node_modules ## Run the shared-notes example
	@echo TODO

build: ## Build bin/synchint
	go build -o bin/synchint ./cmd/synchint

test: ## Run the Go tests, on real PostgreSQL and NATS
	go test -race -run '$(RUN)' $(PKG)

test-js: clients/js/node_modules ## Run the TypeScript client's tests
	cd clients/js && npm test

lint: clients/js/node_modules ## Lint all Go and TypeScript
	$(GOLANGCI_LINT) run --build-tags browser ./... ./invalidation/testdata/edge/...
	cd bench && $(GOLANGCI_LINT) run ./...
	cd clients/js && npm run lint

chaos: ## Run the fault harness; ARGS='-seeds 200' for a long run
	go run ./internal/chaos $(or $(ARGS),-short)

bench: ## Run the benchmarks beside their peers; ARGS=fanout for one
	cd bench && go run . $(ARGS)

fuzz: ## Fuzz each parser for ten seconds
	@grep -rE --include='*_test.go' -o '^func Fuzz\w+' . | sed -E 's|/[^/]*:func | |' | while read -r pkg name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime 10s "$$pkg" || exit; done

release: ## Build archives for Linux and macOS in dist/
	scripts/release '$(VERSION)'

%/node_modules: %/package-lock.json
	cd $* && npm ci --no-audit --no-fund
	@touch $@
