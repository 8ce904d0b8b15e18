package bench_test

import (
	"math"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
	"example.com/training-operator/tests/harness"
)

// measureAdmission counts the manager's writes when the first waiting job is admitted. The baseline is the number of jobs that move up.
func measureAdmission(w *harness.World, s samples) {
	holder := harness.Must(w.Client(runs.Kind, "").List(w.Ctx, metav1.ListOptions{LabelSelector: runs.HoldsLabel, Limit: 1})).Items[0]
	waiting := len(w.Metadata(runs.StateLabel+"=queued", runs.Kind))
	writes := managerWrites(w, func() {
		w.K("-n", holder.GetNamespace(), "delete", "pytorchjob", kube.Field[string](holder.Object, "spec", "name"))
		slowly(w, "the first job is admitted", func() bool { return len(w.Metadata(runs.StateLabel+"=queued", runs.Kind)) == waiting-1 })
		time.Sleep(30 * time.Second)
	})
	s.add("admission-writes", float64(len(writes)))
	s.add("admission-run-writes", float64(len(slices.DeleteFunc(writes, func(resource string) bool { return resource != runs.Kind.Resource }))))
	s.add("jobs-that-move-up", float64(waiting-1))
}

// managerWrites returns the resource of each, but for those of its Lease.
func managerWrites(w *harness.World, during func()) (resources []string) {
	account := "system:serviceaccount:" + w.Model.Name + ":" + w.Manager().Pod().Spec.ServiceAccountName
	mark := harness.Must(w.MarkAudit(w.Ctx))
	during()
	for _, request := range harness.Must(w.RequestsSince(w.Ctx, mark, account)) {
		if request.IsWrite() && request.Resource != "leases" {
			resources = append(resources, request.Resource)
		}
	}
	return resources
}

// awaitRuns waits until there are so many, and the manager has caught up with them.
func awaitRuns(w *harness.World, count int) {
	slowly(w, "the runs are written", func() bool {
		return len(managerWrites(w, func() { time.Sleep(15 * time.Second) })) == 0 && len(w.Metadata("", runs.Kind)) == count
	})
}

// checkUsage replaces the manager's pod while the fleet is busy. The function that it returns compares usage with the fleet's own count.
func (r *fleetRun) checkUsage(s samples) (compare func()) {
	before := r.Manager().Pod().UID
	restarted := make(chan error, 1)
	restart := time.AfterFunc(2*time.Minute, func() {
		_, err := r.TryK("rollout", "restart", "deployment/"+r.App.Name+"-"+components.ManagerID)
		restarted <- err
	})
	return func() {
		if restart.Stop() || r.T.Failed() {
			require.True(r.T, r.T.Failed(), "the fleet was done before the manager's restart")
			return
		}
		require.NoError(r.T, <-restarted)
		require.NotEqual(r.T, before, r.Manager().Pod().UID)
		time.Sleep(5 * time.Second)
		var rows []struct {
			Namespace string
			GPUHours  float64 `json:"gpu-hours"`
			Jobs      int
		}
		require.NoError(r.T, yaml.Unmarshal([]byte(r.Run("usage", nil).Get("rows")), &rows))
		var hours float64
		var jobs int
		for _, row := range rows {
			if slices.Contains(r.teams, row.Namespace) {
				hours += row.GPUHours
				jobs += row.Jobs
			}
		}
		require.Len(r.T, r.jobs, jobs)
		s.add("usage-off-%", 100*math.Abs(3600*hours-r.onNodes)/r.onNodes)
	}
}
