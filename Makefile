GOLANGCI_VERSION = 2.12.2
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)
VERSION ?= $(shell git describe --tags --always --dirty)
# One test or package: make test RUN=TestName PKG=./devices
RUN ?= .
PKG ?= ./...

.PHONY: help demo notes notes-client build test test-js test-browser test-node test-bench test-adoption lint chaos bench fuzz release

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' Makefile

demo: ## Watch changes become invalidations and pushes
	@go run ./cmd/synchint demo

notes: notes-client ## Run the shared-notes example
	@go run ./examples/notes $(ARGS)

notes-client: examples/node_modules
	@cd examples && npm run --silent build

build: ## Build bin/synchint
	go build -o bin/synchint ./cmd/synchint

test: ## Run the Go tests, on real PostgreSQL and NATS
	go test -race -run '$(RUN)' $(PKG)

test-js: clients/js/node_modules ## Run the TypeScript client's tests
	cd clients/js && npm test

test-browser: notes-client test-node ## Test the console and the notes example in Chromium, after test-node
	go test -tags browser -p 1 -run '^TestBrowser' ./internal/console ./examples/notes

# Go's test cache cannot see the files that Node reads.
test-node: examples/node_modules ## Test the Node example on real PostgreSQL
	go test -tags node -count 1 ./examples/node

test-bench: ## Build the benchmarks and test their parts
	cd bench && go test ./...

test-adoption: ## Follow the integration guide outside the checkout, from a module zip and a git URL
	go test -tags adoption -count 1 ./internal/adoption

lint: clients/js/node_modules examples/node_modules ## Lint all Go and TypeScript
	$(GOLANGCI_LINT) run --build-tags adoption,browser,node ./... ./invalidation/testdata/edge/...
	cd bench && $(GOLANGCI_LINT) run ./...
	cd clients/js && npm run lint
	cd examples && npm run lint

chaos: ## Run the fault harness; ARGS='-seeds 210' for a long run
	go run ./internal/chaos $(or $(ARGS),-short)

bench: clients/js/node_modules ## Run the benchmarks beside their peers; ARGS=fanout for one
	cd bench && go run . $(ARGS)

fuzz: ## Fuzz each parser for ten seconds
	@grep -rE --include='*_test.go' -o '^func Fuzz\w+' . | sed -E 's|/[^/]*:func | |' | while read -r pkg name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime 10s "$$pkg" || exit; done

release: ## Build archives for Linux and macOS in dist/
	scripts/release '$(VERSION)'

%/node_modules: %/package-lock.json
	cd $* && npm ci --no-audit --no-fund
	@touch $@
