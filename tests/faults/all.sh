#!/bin/sh
# Runs every fault test. Most of that is waiting for time-outs, so it uses
# FAULTS_JOBS sandboxes side by side. The logs go to dist/faults.
set -eu
cd "$(dirname "$0")/../.."
logs=$PWD/dist/faults
rm -rf "$logs"
mkdir -p "$logs"

if [ -z "${SANDBOX_CHARM:-}" ]; then
	export SANDBOX_CHARM="$logs/training-operator.charm"
	go run ./internal/cmd/pack -arch "$(go env GOARCH)" -o "$SANDBOX_CHARM"
fi
go test -c -o "$logs/faults.test" ./tests/faults

# A name and a -run pattern for each sandbox, the longest first.
status=0
FAULTS=all xargs -P "${FAULTS_JOBS:-5}" -n 2 sh -c '
	if "$0/faults.test" -test.v -test.timeout 90m -test.run "$2" >"$0/$1.log" 2>&1; then
		echo "ok   $1"
	else
		echo "FAIL $1: see $0/$1.log"
		exit 1
	fi' "$logs" <<'PARTS' || status=1
refresh-cuts   Isolated/refresh
refresh-hangs  Chained/refresh/^h
refresh        Chained/refresh/^[^h]
install        Chained/install
removal        Chained/removal
trainer        Chained/trainer
job-kinds      Chained/job-kinds
rotation       Chained/rotation
walk           RandomWalk
install-cuts   Isolated/(install|removal)
change-cuts    Isolated/(rotation|job-kinds)
trainer-cuts   Isolated/trainer
tools          ToolFails
watcher        WatcherFaults
PARTS
sed -n 's/.*: covered //p' "$logs"/*.log
exit $status
