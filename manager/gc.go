package main

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// gcHeadroom is how far the heap may grow between collections.
const gcHeadroom = 24 << 20

// paceGC keeps to that. Go's default would let large caches double, and collect small ones all the time.
// A fixed memory limit would leave a larger cluster with no time for anything else.
func paceGC() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range time.Tick(time.Second) {
		metrics.Read(live)
		debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	}
}

func gcPercent(live uint64) int {
	return int(min(max(100*gcHeadroom/(live+1), 20), 200))
}
