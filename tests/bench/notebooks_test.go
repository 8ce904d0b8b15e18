package bench_test

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/tests/fleet"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
)

const fleetNotebooks = 100

// A notebook has one GPU, and is open for one to three minutes.
type notebook struct {
	*unstructured.Unstructured
	open time.Duration
	// hadQuota is set if its team had a GPU unused when it was submitted.
	hadQuota           bool
	submitted, started time.Time
	pod                types.UID
	closed             bool
	// besideUnused is for how many seconds it has waited while its team's pods left a GPU of the quota unused.
	besideUnused float64
}

// openNotebooks spreads them evenly among the jobs.
func (r *fleetRun) openNotebooks() {
	for len(r.notebooks) < len(r.jobs)*fleetNotebooks/fleetJobs {
		team := r.teams[len(r.notebooks)%len(r.teams)]
		n := &notebook{open: time.Duration(60+len(r.notebooks)*37%121) * time.Second, hadQuota: r.hasUnusedQuota(team), submitted: time.Now()}
		n.Unstructured = r.Create(fleet.AppManifest("StatefulSet", team, 1, 1))
		r.notebooks = append(r.notebooks, n)
	}
}

// hasUnusedQuota goes by Kueue, whose quota is lowered by the notebooks that run. Its status can lag behind a burst of admissions.
func (r *fleetRun) hasUnusedQuota(team string) bool {
	client := harness.Must(kube.NewClient(r.Config))
	cq := harness.Must(kube.Get[queues.ClusterQueue](r.Ctx, client, queues.ClusterQueueKind.Ref("", team)))
	var unused int64
	for _, group := range cq.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				if quota.Name == sandbox.GPU {
					unused += quota.NominalQuota.Value()
				}
			}
		}
	}
	for _, flavor := range cq.Status.FlavorsUsage {
		for _, used := range flavor.Resources {
			if used.Name == sandbox.GPU {
				unused -= used.Total.Value()
			}
		}
	}
	return unused > 0
}

// advanceNotebooks returns the GPUs of those that run. Once the jobs have ended, it closes all.
func (r *fleetRun) advanceNotebooks(byOwner map[string][]*corev1.Pod, elapsed float64) (working int) {
	unused := r.unusedGPUs(byOwner)
	for _, n := range r.notebooks {
		pods := byOwner[n.GetName()]
		switch {
		case n.closed:
		case n.pod != "" && (len(pods) == 0 || pods[0].UID != n.pod):
			r.counts["stopped notebooks"]++
			fallthrough
		case n.pod != "" && time.Since(n.started) > n.open, r.counts["ended"] == fleetJobs:
			n.closed = true
			(&fleet.App{Unstructured: n.Unstructured, Fleet: fleet.Fleet{World: r.World}}).Remove()
		case len(pods) > 0:
			working++
			if n.pod == "" {
				n.pod = pods[0].UID
				n.started = time.Now()
			}
		case unused[n.GetNamespace()] > 0:
			n.besideUnused += elapsed
		}
	}
	return working
}

// unusedGPUs is each team's quota, less its pods that have a node.
func (r *fleetRun) unusedGPUs(byOwner map[string][]*corev1.Pod) map[string]int {
	unused := map[string]int{}
	for i, team := range r.teams {
		unused[team] = teamGPUs[i]
	}
	for _, pods := range byOwner {
		for _, pod := range pods {
			unused[pod.Namespace] -= gpusOf(pod)
		}
	}
	return unused
}

func (r *fleetRun) reportNotebooks(s samples) {
	waits := samples{}
	for _, n := range r.notebooks {
		if n.pod == "" {
			r.counts["unstarted notebooks"]++
			continue
		}
		wait := n.started.Sub(n.submitted).Seconds()
		waits.add("all", wait)
		waits.add("beside unused", n.besideUnused)
		if n.hadQuota {
			waits.add("with quota", wait)
		}
		if wait > 10 {
			r.T.Logf("a notebook that came %.0f s after the first job waited %.1f s, %.1f s of them beside unused quota (Kueue showed quota: %t)",
				n.submitted.Sub(r.jobs[0].submitted).Seconds(), wait, n.besideUnused, n.hadQuota)
		}
	}
	s.add("notebook-wait-median-s", waits.median("all"))
	s.add("notebook-wait-max-s", slices.Max(waits["all"]))
	s.add("notebook-wait-with-quota-max-s", slices.Max(waits["with quota"]))
	s.add("notebook-wait-beside-unused-max-s", slices.Max(waits["beside unused"]))
	s.add("notebooks-with-quota", float64(len(waits["with quota"])))
	s.add("notebooks-stopped", r.counts["stopped notebooks"])
	s.add("notebooks-unstarted", r.counts["unstarted notebooks"])
}
