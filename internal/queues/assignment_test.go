package queues_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/queues"
)

func TestAnAssignmentKeepsFlavorsAndUsage(t *testing.T) {
	var a queues.Assignment
	require.NoError(t, json.Unmarshal([]byte(`{"name": "worker", "flavors": {"cpu": "a", "pods": "b"}, "resourceUsage": {"cpu": "1500m", "memory": "1Ki"}}`), &a))
	require.Equal(t, queues.Assignment{Name: "worker", Bookings: []queues.Booking{
		{Resource: "cpu", Flavor: "a", Units: 1500, Counted: true},
		{Resource: "memory", Units: 1024, Counted: true},
		{Resource: "pods", Flavor: "b"},
	}}, a)
	require.Zero(t, a.BookingOf("nvidia.com/gpu"))
}
