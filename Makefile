ARCH ?= amd64
BENCH ?= .
ROUNDS ?= 1
CHARM ?= dist/training-operator_$(ARCH).charm
TRACKS ?= 1.7,1.8,1.9
SANDBOX = go run ./tests/cmd/sandbox

.PHONY: charm release images test test-all unit integration manager e2e test-juju lint vulncheck demo demo-v2 demo-queues sandbox sandbox-v2 bench faults clean

charm: ## Pack dist/training-operator_$(ARCH).charm
	go run ./internal/cmd/pack -arch $(ARCH) -o dist/training-operator_$(ARCH).charm

release: ## Build both archives, with checksums, images and licences, in dist/release
	rm -rf dist/release
	go run ./internal/cmd/release -o dist/release -tag '$(TAG)'

images: ## List every image that an air-gapped install needs
	@go run ./internal/cmd/images

# Each tool is built once, into a directory that is named after its package and version.
TOOLS = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/training-operator/tools
GOTESTSUM = $(TOOLS)/gotest.tools/gotestsum@v1.13.0/gotestsum
GOLANGCI_LINT = $(TOOLS)/github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.0/golangci-lint
ACTIONLINT = $(TOOLS)/github.com/rhysd/actionlint/cmd/actionlint@v1.7.12/actionlint
GOVULNCHECK = $(TOOLS)/golang.org/x/vuln/cmd/govulncheck@v1.1.4/govulncheck

# $(call gotest,NAME) is go test, which leaves each test's time in dist/tests/NAME.json. `make lint` does the vetting.
gotest = $(GOTESTSUM) --format pkgname --format-hide-empty-pkg --jsonfile dist/tests/$(1).json -- -vet=off -timeout 60m

# Each boots a cluster, and the longest go first. Four keep two cores busy; with more, controllers miss their time-outs.
LONGEST = $(addprefix ./tests/,manager e2e/queues e2e/jobs e2e/nodes e2e/fleet e2e/integrate e2e/operate e2e/lifecycle integration faults e2e/health)
CLUSTERS ?= 4
# These tests need the cores: to replace many pods within their grace period, to start 140 jobs
# without a controller losing its Lease, or to scrape Kueue every second.
ALONE = TestRefreshFromTheFirstFormat TestRotateEveryCAUnderTraffic TestManager/long-queue TestGPUHours
# These run only with `make test-all`, which keeps `make test` to about 20 minutes on two cores.
NIGHTLY = TestNodes/^(lost|refresh)$$ TestJobs/restarts TestWatcher$$ TestWatcherFaults TestRandomWalk TestIsolated \
	TestADemandingCluster TestEveryKindOfImageRunsOneOperator TestAnyNamesWork TestGeneratedJobsLeaveTheControllersRunning \
	TestMovingFromTheKubeflowTrainerCharm TestCertificates$$ TestDrift TestScaling TestASecondApplicationWaitsItsTurn \
	TestRefreshFromTheSidecarCharm TestRefreshBetweenOurRevisions TestAComponentIsOnlyADirectory \
	TestAnExpiringCertificateFiresAnAlert TestMetricsOfRealFaults TestLogsFromOtherImages TestWhatHoldsForV1HoldsHere \
	TestTheManagerTakesOver/(tampered|new-program) TestToolFailsIn TestPackedCharm TestLife$$ $(ALONE) \
	TestAPreemptedJobLosesNoStep TestAJobSetThatIsThere TestAnotherTrainerBlocks TestLogsReachLoki TestTurningTrainJobsOffAndOn \
	TestIntegrations/^certificates TestOperating/^(show-pebble-plan|diagnose|stored_jobs|purge-crds) TestChained/^(rotation|removal) \
	TestRefreshFromThePythonCharm/1.8 TestAnOperatorWithoutJuju TestLifeBesideMPIOperator TestRemovalWithoutRights TestTheRulesAlone \
	TestQueues/^(the_requests_of_both_SDKs|the_watcher) TestNodes/^(runtimes|own-runtimes|stuck|exits)$$ TestJobs/^(draining|convert|smoke|frozen-rank)$$ \
	TestActiveMeansThatJobsRun/^(a_stored_job|nobody_may_take) \
	TestManager/^(patterns|partly-placed|racks|scheduler-rules|obstacles|order|judged-again|devices|tolerations|killed)$$ \
	TestManager/^(kueue-down|holds|lost-node|changes|weights|run-stops|run-history|run-turns|failover|other-hangs|clouds)$$ \
	TestManager/^(lenders|backfill|reasons|leftovers)$$ TestRuntimes$$ TestNodes/^finished$$ \
	TestActiveMeansThatJobsRun/^unfinished_jobs TestOperating/^a_kind_is_disabled TestIntegrations/^the_Python
space = $() $()
either = '$(subst $(space),|,$(strip $(1)))'

# $(call on_clusters,PACKAGES,SKIPPED)
define on_clusters
	$(SANDBOX) setup all
	SANDBOX_CHARM=$(abspath $(CHARM)) $(call gotest,clusters) -count=1 -p $(CLUSTERS) -skip $(call either,$(2)) $(LONGEST) $(1)
endef

alone = SANDBOX_CHARM=$(abspath $(CHARM)) $(call gotest,alone) -count=1 -p 1 -run $(call either,$(ALONE)) $(addprefix ./tests/,e2e/lifecycle e2e/queues e2e/usage manager)

define slowest
	@echo 'The ten slowest tests:'
	@cat $(patsubst %,dist/tests/%.json,$(1)) | $(GOTESTSUM) tool slowest --num 10
endef

# The last three tiers share one run, in which the short packages fill the gaps.
test: unit charm ## Run every tier but for the nightly tests, and print the ten slowest
	$(call on_clusters,./tests/...,$(NIGHTLY))
	$(call slowest,unit clusters)

test-all: unit charm ## Run every test
	$(call on_clusters,./tests/...,$(ALONE))
	$(alone)
	$(call slowest,unit clusters alone)

unit: $(GOTESTSUM) ## Run the tests that need no cluster
	$(call gotest,unit) $(if $(CI),-race) ./charm/... ./internal/... ./manager/... ./manifests/... ./tests/harness

integration: $(GOTESTSUM) ## Run the tests that need an API server and etcd, but no node and no root
	$(call gotest,integration) -count=1 ./tests/integration/...

manager: $(GOTESTSUM) charm ## Run the manager in the test's process, beside Kueue and simulated nodes
	$(SANDBOX) setup all
	SANDBOX_CHARM=$(abspath $(CHARM)) $(call gotest,manager) -count=1 ./tests/manager

e2e: $(GOTESTSUM) charm ## Run the packed charm on a real node
	$(call on_clusters,$(addprefix ./tests/,e2e/... juju packaging sandbox standin),$(ALONE))
	$(alone)

$(GOTESTSUM) $(GOLANGCI_LINT) $(ACTIONLINT) $(GOVULNCHECK):
	CGO_ENABLED=0 GOBIN=$(@D) go install -trimpath $(patsubst $(TOOLS)/%,%,$(@D))

test-juju: charm ## Test with the juju and kubectl on PATH; see docs/contributing/real-juju.md
	go test ./tests/juju -count=1 -v -timeout 150m -charm $(abspath $(CHARM)) -arch $(ARCH) -tracks '$(TRACKS)'

lint: $(GOLANGCI_LINT) $(ACTIONLINT) ## Check the Go code and the workflows
	go vet ./...
	$(GOLANGCI_LINT) run ./...
	$(ACTIONLINT) .github/workflows/*.yaml

vulncheck: $(GOVULNCHECK) ## Look for known vulnerabilities in the code that the charm links; needs Go's database
	$(GOVULNCHECK) ./charm ./manager

demo: ## Deploy the charm to a local node and train a model as a PyTorchJob
	$(SANDBOX) demo

demo-v2: ## The same with Trainer v2 and a two-node TrainJob
	$(SANDBOX) demo-v2

demo-queues: ## The same with Kueue, and teams that share GPUs by type and rack, also while the unit is gone
	$(SANDBOX) demo-queues

sandbox: ## Deploy the charm and open a shell beside it
	$(SANDBOX) shell

sandbox-v2: ## The same, with the images that job-kinds=trainjob needs
	$(SANDBOX) shell all

bench: charm ## Time the charm beside kubectl, and print medians and ratios
	SANDBOX_CHARM=$(abspath $(or $(SANDBOX_CHARM),$(CHARM))) tests/bench/all.sh '$(BENCH)' $(ROUNDS)

faults: ## Put every fault on every request; takes about three hours on two cores
	tests/faults/all.sh

clean:
	rm -rf dist
