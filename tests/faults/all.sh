#!/bin/sh
# Runs every fault test. Much of that is waiting for time-outs, so it uses
# FAULTS_JOBS sandboxes side by side, of up to 3 GiB each. The logs go to dist/faults.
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
	if "$0/faults.test" -test.v -test.timeout 6h -test.run "$2" >"$0/$1.log" 2>&1; then
		echo "ok   $1"
	else
		echo "FAIL $1: see $0/$1.log"
		exit 1
	fi' "$logs" <<'PARTS' || status=1
removal-hangs   Chained/removal/^h
removal-409     Chained/removal/^409
trainer-cuts    Isolated/trainer
refresh-cuts    Isolated/refresh
walk            RandomWalk
watcher         WatcherFaults
trainer-403     Chained/trainer/^lasting-403
trainer-500     Chained/trainer/^lasting-500
trainer-hangs   Chained/trainer/^h
job-kinds-waits Chained/job-kinds/^(h|la)
rotation-waits  Chained/rotation/^(h|la)
change-cuts     Isolated/(rotation|job-kinds)
install-cuts    Isolated/(install|removal)
install-waits   Chained/install/^(h|la)
refresh-403     Chained/refresh/^lasting-403
refresh-500     Chained/refresh/^lasting-500
refresh-hangs   Chained/refresh/^h
trainer-kills   Chained/trainer/^k
trainer         Chained/trainer/^([0-9]|lost)
refresh         Chained/refresh/^([0-9k]|lost)
install         Chained/install/^([0-9k]|lost)
job-kinds       Chained/job-kinds/^([0-9k]|lost)
rotation        Chained/rotation/^([0-9k]|lost)
removal         Chained/removal/^(403|429|500|k|lost)
tools           ToolFails
PARTS
sed -n 's/.*: covered //p' "$logs"/*.log
exit $status
