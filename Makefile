# Building needs only Go. "make proto" and "make lint" install their tools into TOOLS.
TOOLS ?= $(CURDIR)/build/tools
export PATH := $(TOOLS):$(PATH)
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
COMMIT ?= $(shell git rev-parse HEAD 2>/dev/null)
LDFLAGS := -X github.com/cosmos/cosmos-sdk/version.Version=$(VERSION) \
	-X github.com/cosmos/cosmos-sdk/version.Commit=$(COMMIT)

BINARY := $(CURDIR)/build/vstreamd
# The release of format 1, which the campaign upgrades from.
FORMAT_1 := 51773aca66a75ded5ac8eb32d3f6d169edd33ff8
FORMAT_1_BINARY := $(CURDIR)/build/vstreamd-$(FORMAT_1)
JS := x/vstream/client/js

DIST ?= $(CURDIR)/build/dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST_FLAGS ?= -trimpath

.PHONY: build dist test race fuzz soak test-lines sdk54 test-js test-firefox build-js lint-js generate-js demo demo-interchain bench proto lint clean

build: ## Build build/vstreamd.
	go build -ldflags '$(LDFLAGS)' -o '$(BINARY)' ./cmd/vstreamd

dist: ## Build an archive for each of PLATFORMS, and their checksums, in DIST.
	scripts/dist.sh '$(DIST)' '$(VERSION)' '$(PLATFORMS)' $(DIST_FLAGS) -ldflags '-s -w $(LDFLAGS)'

test: build ## Run all tests. Those that start processes share the one binary.
	VSTREAM_TEST_BINARY='$(BINARY)' go test -vet off -timeout 20m ./...
	@if command -v npm >/dev/null; then $(MAKE) test-js; \
	else echo 'Skipping the TypeScript tests, which need Node 20.19 or later.'; test -z "$$VSTREAM_TEST_NO_SKIP"; fi
	@test -d "$${VSTREAM_TEST_VECTORS:-../shared/vectors}" \
		|| echo 'Skipped the tests on public vectors, which were not found. CONTRIBUTING.md says where they go.'

test-js: build $(JS)/node_modules/.package-lock.json ## Run only the TypeScript package's tests.
	cd $(JS) && VSTREAM_TEST_BINARY='$(BINARY)' npm test

test-firefox: build $(JS)/node_modules/.package-lock.json ## Run the explorer's tests in Firefox.
	cd $(JS) && npm run pretest && VSTREAM_TEST_BINARY='$(BINARY)' VSTREAM_TEST_BROWSER=firefox VSTREAM_TEST_NO_SKIP=1 node --test test/explorer.test.js

test-lines: build build-js ## Build and run a chain on each line of the SDK. ONLY=0.54 picks some.
	VSTREAM_TEST_BINARY='$(BINARY)' go test -vet off -count 1 -v -timeout 0 -run '^TestLines$$' ./cmd/vstreamd \
		-args -lines '$(or $(ONLY),0.50 0.53 0.54 0.55)' -lines.folder '$(CURDIR)/build/lines'

race: ## Run the tests of readers, server and relayer under the race detector, which needs cgo.
	CGO_ENABLED=1 go build -race -o '$(BINARY)-race' ./cmd/vstreamd
	CGO_ENABLED=1 GORACE=halt_on_error=1 VSTREAM_TEST_BINARY='$(BINARY)-race' go test -race -timeout 60m \
		./x/vstream/client/... ./x/vstream/server/... ./x/vstream/internal/... ./x/vstreamicq/relayer

fuzz: ## Fuzz each parser for FUZZTIME, ten minutes by default. ONLY=pattern picks some.
	scripts/fuzz.sh '$(or $(FUZZTIME),10m)' '$(ONLY)'

soak: build $(FORMAT_1_BINARY) ## Run the long fault campaign. SEED=n repeats one, and FAULTS=n sets its length.
	VSTREAM_TEST_BINARY='$(BINARY)' VSTREAM_TEST_NO_SKIP=1 go test -count 1 -v -timeout 0 ./testutil/soak \
		-args -seed $(or $(SEED),0) -faults $(or $(FAULTS),200) -release '$(FORMAT_1_BINARY)'

$(FORMAT_1_BINARY):
	scripts/release-binary.sh $(FORMAT_1) '$@' -ldflags '-s -w'

build-js: $(JS)/node_modules/.package-lock.json ## Compile the TypeScript package.
	cd $(JS) && npm run build

lint-js: $(JS)/node_modules/.package-lock.json ## Check all TypeScript and JavaScript.
	cd $(JS) && npm run lint

generate-js: proto $(JS)/node_modules/.package-lock.json ## Regenerate the TypeScript protobuf code and the explorer's bundle.
	cd $(JS) && npm run generate

$(JS)/node_modules/.package-lock.json: $(JS)/package-lock.json
	cd $(JS) && npm ci --ignore-scripts

demo: build ## Publish, follow, fork and finish streams on a real chain, and verify a receipt without it.
	scripts/demo.sh '$(BINARY)'

demo-interchain: build ## Mirror a stream from one real chain to another, and compare the two.
	scripts/demo-interchain.sh '$(BINARY)'

bench: ## Print the benchmarks and write build/bench.json. ONLY=name picks some.
	go run ./scripts/bench $(ONLY)

proto: tool-buf tool-protoc-gen-gocosmos tool-protoc-gen-grpc-gateway tool-protoc-gen-swagger ## Regenerate code from proto/.
	scripts/protogen.sh
	scripts/sdk54.sh

sdk54: ## Regenerate the copies of x/vstreamicq and testutil/streamtest for SDK v0.54 and later.
	scripts/sdk54.sh

.PHONY: proto-breaking proto-baseline api-breaking api-baseline golden
proto-breaking: tool-buf ## Fail if proto/ breaks anything in its baseline.
	scripts/protogen.sh breaking

proto-baseline: tool-buf ## Make proto/ the baseline, as a release does.
	scripts/protogen.sh baseline

api-breaking: tool-apidiff $(JS)/node_modules/.package-lock.json ## Fail if the Go or TypeScript API breaks the release's.
	scripts/api.sh breaking

api-baseline: tool-apidiff $(JS)/node_modules/.package-lock.json ## Make the APIs of the commit RELEASE the baseline.
	scripts/api.sh baseline '$(or $(RELEASE),$(error give RELEASE=commit))' $(DIST_FLAGS)

golden: ## Write the set of golden files that GOLDEN names, such as v2. It needs PostgreSQL.
	VSTREAM_TEST_NO_SKIP=1 go test -count 1 -run Golden ./cmd/vstreamd ./x/vstream/keeper -args -golden '$(or $(GOLDEN),$(error give GOLDEN=name))'

lint: tool-golangci-lint ## Check all Go code. This includes go vet, which "make test" leaves out.
	'$(TOOLS)/golangci-lint' run

.PHONY: lint-workflows govulncheck
lint-workflows: tool-actionlint ## Check the hosted CI's workflows.
	'$(TOOLS)/actionlint' .github/workflows/*.yml

govulncheck: tool-govulncheck ## List the known vulnerabilities that our code can reach. It fetches Go's database.
	'$(TOOLS)/govulncheck' ./...

clean: ## Remove all that was built, tools included.
	rm -rf build

# Tools stay out of go.mod, where they would raise the versions of every chain that imports us.
actionlint := github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
apidiff := golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
buf := github.com/bufbuild/buf/cmd/buf@v1.75.0
golangci-lint := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
govulncheck := golang.org/x/vuln/cmd/govulncheck@v1.11.0
protoc-gen-gocosmos := github.com/cosmos/gogoproto/protoc-gen-gocosmos@v1.7.2
protoc-gen-grpc-gateway := github.com/grpc-ecosystem/grpc-gateway/protoc-gen-grpc-gateway@v1.16.0
protoc-gen-swagger := github.com/grpc-ecosystem/grpc-gateway/protoc-gen-swagger@v1.16.0

# tool-NAME installs NAME unless TOOLS has the pinned version.
tool-%:
	@go version -m '$(TOOLS)/$*' 2>/dev/null | grep -q 'mod.*[[:space:]]$(lastword $(subst @, ,$($*)))[[:space:]]' \
		|| { echo 'installing $($*)'; GOBIN='$(TOOLS)' go install $($*); }
