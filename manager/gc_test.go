package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheHeapGrowsByTheSameAmountWithinBounds(t *testing.T) {
	const mib = 1 << 20
	for live, percent := range map[uint64]int{0: 200, 4 * mib: 200, 24 * mib: 100, 96 * mib: 25, 1000 * mib: 20} {
		require.InDelta(t, percent, gcPercent(live), 1, live)
	}
}
