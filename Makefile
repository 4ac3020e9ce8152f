export AWS_EC2_METADATA_DISABLED := true

LINTER_VERSION := 2.12.2
LINTER := .tools/lint/bin/golangci-lint
FUZZ_TIME := 30s

.PHONY: build dist check tools format lint test race interop cluster bench bench-quick soak fuzz

build:
	go build -o serac ./cmd/serac

dist:
	scripts/dist

# What CI runs.
check: format lint test interop

tools: $(LINTER)
	interop/install

format:
	@unformatted=$$(gofmt -l cmd internal bench interop); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }

lint: $(LINTER)
	go vet ./...
	$(LINTER) run
	interop/lint

# On two busy cores internal/stream/job comes near Go's default of ten minutes.
test:
	go test -timeout 20m ./...

# The packages that start goroutines. Building everything again for it takes minutes, so it is part of soak.
race:
	go test -race ./internal/input/source/... ./internal/sql/duck ./internal/table/tableio ./internal/command/serve/...
	go test -race ./internal/stream/job -run 'LooksAfter|Partition|Outage|ChangesWhile|Commit$$|Background'

interop:
	interop/run

# Every test on Flink and Spark Connect, and the others that are too slow for CI.
cluster:
	SERAC_CLUSTER=1 interop/run -run MariaDB
	interop/cluster/run

bench:
	interop/install spark sparkkafka kafka flink postgresql pathway seaweedfs
	go run ./bench -publish

bench-quick:
	go run ./bench -quick

# 10,000 epochs, 200 kills, and the long forms of the seeded tests.
soak: race
	go run ./bench/soak
	interop/run -timeout 1h -run TestChaos -v -kills 200
	SERAC_CLUSTER=1 interop/run -timeout 2h -run 'Workload|Mirror/together/workload' -v -kills 200
	interop/run -timeout 1h -run 'Kafka$$/year' -v -steps 52
	go test ./internal/stream/job -timeout 3h -run 'Sweep|Equal.*Batch' -every-call -seeds 100
	go test ./internal/stream/engine -timeout 1h -run Generated -queries 2000
	GODEBUG=cpu.avx2=off go test -count=1 ./internal/input/decode ./internal/stream/engine
	go test ./internal/tablesql ./internal/stream/engine -timeout 1h -run 'DrawnPatterns|ItsLag' -patterns 1000

fuzz:
	@for package in $$(go list ./internal/...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test $$package -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZ_TIME) || exit 1; \
		done; \
	done

# A built package takes seconds to install, and the source minutes.
$(LINTER):
	if command -v micromamba >/dev/null; then \
		micromamba create -q -y -p "$(CURDIR)/.tools/lint" -c conda-forge golangci-lint=$(LINTER_VERSION); \
	else \
		GOBIN="$(CURDIR)/.tools/lint/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION); \
	fi
