package backlog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/queues/queuestest"
)

// turns describes each by its job, as in "low set-aside".
func turns(s *queuestest.Scene) (described []string) {
	all, _ := s.Backlog().Turns()
	for _, turn := range all {
		_, name, _ := strings.Cut(turn.Workload, "/")
		switch {
		case turn.Move:
			name += " move"
		case turn.Protect != "":
			name += " protect"
		case turn.SetAside != "":
			name += " set-aside"
		case turn.Revise:
			name += " ask " + turn.Requests[0].Type
		default:
			name += " release"
		}
		described = append(described, strings.TrimSpace(name))
	}
	return described
}

func setAside(w *queues.Workload) {
	w.Spec.Active = new(false)
	w.Annotations = map[string]string{"charm.training-operator/stopped": "set-aside"}
}

func selects(gpuType string) string { return fmt.Sprintf(`"nodeSelector": {"type": %q}`, gpuType) }

func TestAnOvertakenJobIsProtected(t *testing.T) {
	const option = "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}, borrow: true}"
	t.Run("from a lower priority", func(t *testing.T) {
		s := queuestest.New(t, option)
		s.Running("a", "earlier", "q", "app", role("node", 1, gpus(4))).Spec.Priority = -100
		s.Waiting("a", "high", role("node", 1, gpus(8))).Spec.Priority = 100
		s.Waiting("a", "no-gpus", role("node", 1, `"cpu": 1`)).Spec.Priority = -100
		s.Waiting("a", "never-fits", role("node", 5, gpus(8)))
		require.Empty(t, turns(s))
		s.Waiting("a", "low", role("node", 1, gpus(4))).Spec.Priority = -100
		require.Equal(t, []string{"high protect", "low set-aside"}, turns(s))
	})
	t.Run("once later jobs run on as much as it needs, and until it starts", func(t *testing.T) {
		s := queuestest.New(t, option)
		s.Waiting("a", "large", role("node", 1, gpus(6)))
		s.Running("a", "small", "q", "app", role("node", 1, gpus(4)))
		next := s.Waiting("a", "next", role("node", 1, gpus(1)))
		require.Empty(t, turns(s))
		s.Running("a", "another", "q", "app", role("node", 1, gpus(2)))
		require.Equal(t, []string{"large protect", "next set-aside"}, turns(s))

		setAside(next)
		s.Workloads = []*queues.Workload{next}
		require.Equal(t, []string{"next release"}, turns(s))
	})
	t.Run("by other pods, and not by those of a job that has ended", func(t *testing.T) {
		s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 4}}")
		s.Waiting("a", "first", role("node", 1, gpus(4)))
		s.Waiting("a", "second", role("node", 1, gpus(4)))
		pod := s.Pod("a", "later", 4, "")
		require.Equal(t, []string{"first protect", "second set-aside"}, turns(s))
		pod.Workload = "a/ended"
		require.Empty(t, turns(s))
	})
	t.Run("only for its type", func(t *testing.T) {
		s := queuestest.New(t, typed)
		s.Running("a", "holder", "q", s.Flavor("l4"), role("node", 1, gpus(4)))
		s.Waiting("a", "high", role("node", 1, gpus(8), selects("L4"))).Spec.Priority = 100
		s.Waiting("a", "same", role("node", 1, gpus(1), selects("L4")))
		s.Waiting("a", "other", role("node", 1, gpus(1), selects("H100")))
		s.Waiting("a", "either", role("node", 1, gpus(1)))
		require.Equal(t, []string{"high protect", "same set-aside", "either ask H100"}, turns(s))
	})
}

func TestBackfillEndsWhenItWouldDelayTheFirstJob(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}, max-time: 3h}")
	s.Running("a", "holder", "q", "app", role("node", 1, gpus(4)))
	s.Waiting("a", "high", role("node", 1, gpus(8))).Spec.Priority = 100
	short := s.Waiting("a", "short", role("node", 1, gpus(1)))
	short.Spec.MaximumExecutionTimeSeconds = 90 * 60
	short.Status.Conditions = nil
	s.Waiting("a", "long", role("node", 1, gpus(1)))
	require.Equal(t, []string{"high protect", "long set-aside"}, turns(s))
	_, due := s.Backlog().Turns()
	require.Equal(t, queuestest.Now.Add(30*time.Minute), due)
}

func TestAJobThatWasSetAsideComesBackUnderABacklog(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}}")
	setAside(s.Waiting("a", "first", role("node", 1, gpus(8))))
	s.Running("a", "later", "q", "app", role("node", 1, gpus(4)))
	s.Waiting("a", "latest", role("node", 1, gpus(8)))
	require.Equal(t, []string{"first release"}, turns(s))
}

func TestTheFirstJobStaysAsideUntilKueueCouldAdmitIt(t *testing.T) {
	const quota = "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}"
	for option, want := range map[string][]string{
		quota + "}":                nil,
		quota + ", borrow: true}":  {"first release"},
		quota + ", preempt: true}": {"first release"},
	} {
		s := queuestest.New(t, option)
		s.Running("a", "holder", "q", "app", role("node", 1, gpus(4))).Spec.Priority = -100
		setAside(s.Waiting("a", "first", role("node", 1, gpus(8))))
		require.Equal(t, want, turns(s), option)
		s.Workloads = s.Workloads[1:]
		require.Equal(t, []string{"first release"}, turns(s), option)
	}
}

func TestNoJobIsReleasedForRoomThatIsGivenAway(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 64}}", "node")
	s.AddNodes(2, "L4")
	for _, name := range []string{"first", "second", "third"} {
		w := s.Waiting("a", name, role("node", 1, gpus(8)))
		w.Spec.PodSets[0].Request.Place = true
		setAside(w)
	}
	require.Equal(t, []string{"first release", "second release"}, turns(s))
	withoutPods := s.Running("a", "starting", "q", s.Flavor("any"), role("node", 1, gpus(1)))
	withoutPods.Status.Admission.PodSetAssignments[0].Hosts = queues.Hosts{"node-0": 1}
	require.Equal(t, []string{"first release"}, turns(s))
}

func TestANewJobThatFitsStartsOnTheTypeThatIsNotKept(t *testing.T) {
	s := queuestest.New(t, typed)
	s.Running("a", "holder", "q", s.Flavor("l4"), role("node", 1, gpus(4)))
	protected := s.Waiting("a", "protected", role("node", 1, gpus(8), selects("L4")))
	setAside(protected)
	protected.Annotations["charm.training-operator/protected"] = "0"
	setAside(s.Waiting("a", "later", role("node", 1, gpus(8), selects("L4"))))
	b := s.Backlog()
	b.Turns()
	arrive := func(name string, count int, more ...string) (gpuType, setAside string) {
		w := s.Waiting("a", name, role("node", count, gpus(8), more...))
		w.Status.Conditions = nil
		w.Spec.PodSets[0].Request = b.Requests(w)[0]
		return w.Spec.PodSets[0].Request.Type, b.Arrive(w, true)
	}
	_, why := arrive("kept", 1, selects("L4"))
	require.Contains(t, why, "does not overtake")
	gpuType, why := arrive("fits", 1)
	require.Equal(t, "H100", gpuType)
	require.Empty(t, why)
	_, why = arrive("no longer fits", 4)
	require.Contains(t, why, "does not overtake")
}

func TestNoJobIsReleasedAheadOfOneThatKueueIsAboutToRetry(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}}")
	s.Waiting("a", "first", role("node", 1, gpus(8)))
	setAside(s.Waiting("a", "second", role("node", 1, gpus(8))))
	require.Empty(t, turns(s))
}

func TestCopiesOfAQuotaAreRationed(t *testing.T) {
	s := queuestest.New(t, typed, "node")
	s.Running("a", "runs", "q", s.Flavor("l4"), role("node", 1, gpus(1)+`, "cpu": 5`))
	for _, name := range []string{"fits", "too-much"} {
		s.Waiting("a", name, role("node", 1, `"cpu": 3`)).Spec.PodSets[0].Request.Place = true
	}
	require.Equal(t, []string{"too-much set-aside"}, turns(s))
}

func TestAMisplacedJobKeepsItsQuotaFromOthers(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}}")
	w := s.Running("a", "misplaced", "q", "app", role("node", 1, gpus(8)))
	s.Waiting("a", "later", role("node", 1, gpus(8)))
	attempts := s.JSON(queues.Attempts{Failed: 1, Moving: w.Admitted()})
	w.Annotations = map[string]string{"charm.training-operator/attempts": attempts}
	require.Equal(t, []string{"misplaced move", "later set-aside"}, turns(s))

	setAside(w)
	w.Annotations["charm.training-operator/attempts"] = attempts
	require.Equal(t, []string{"later set-aside"}, turns(s))
	w.Status.Admission = nil
	require.Equal(t, []string{"misplaced protect", "later set-aside"}, turns(s))
}

func TestAMisplacedJobStaysAheadOfOneFromTheSameSecond(t *testing.T) {
	s := queuestest.New(t, "q: {namespaces: [a], quota: {nvidia.com/gpu: 8}}")
	w := s.Waiting("a", "misplaced", role("node", 1, gpus(8)))
	later := s.Waiting("a", "later", role("node", 1, gpus(8)))
	later.CreationTimestamp = w.CreationTimestamp
	setAside(w)
	setAside(later)
	w.Annotations["charm.training-operator/attempts"] = s.JSON(queues.Attempts{Failed: 1, Moving: queuestest.Now})
	require.Equal(t, []string{"misplaced protect"}, turns(s))

	delete(w.Annotations, "charm.training-operator/attempts")
	w.Annotations["charm.training-operator/protected"] = "0"
	require.Equal(t, []string{"misplaced release"}, turns(s))
}

func TestWhatJobsAskOfKueue(t *testing.T) {
	master, workers := role("master", 1, gpus(1)), role("worker", 3, gpus(1))
	together := role("worker", 3, gpus(1), `"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
		{"topologyKey": "rack", "labelSelector": {"matchLabels": {"training.kubeflow.org/job-name": "job"}}}]}}`)
	l4 := queues.Request{TypeLabel: "type", Type: "L4"}
	place, pack, group := queues.Request{Place: true}, queues.Request{Pack: true}, queues.Request{Pack: true, Group: true}
	for name, c := range map[string]struct {
		roles []string
		// These are the last role's, with types alone, with placement on nodes, and in racks.
		want [3]queues.Request
	}{
		"one pod":               {[]string{master}, [3]queues.Request{{}, place, place}},
		"no GPUs":               {[]string{role("worker", 3, `"cpu": 1`)}, [3]queues.Request{{}, place, place}},
		"no requests":           {[]string{workers, role("ps", 1, "")}, [3]queues.Request{}},
		"one role with GPUs":    {[]string{role("master", 1, `"cpu": 1`), workers}, [3]queues.Request{{}, place, pack}},
		"a master and workers":  {[]string{master, workers}, [3]queues.Request{l4, group, group}},
		"a type for every role": {[]string{role("master", 1, gpus(1), selects("L4")), role("worker", 3, gpus(1), selects("H100"))}, [3]queues.Request{{}, place, pack}},
		"an affinity to itself": {[]string{together}, [3]queues.Request{{}, place, {Pack: true, Within: "rack"}}},
		"three roles": {[]string{master, workers, role("evaluator", 1, gpus(1))},
			[3]queues.Request{l4, {TypeLabel: "type", Type: "L4", Place: true}, {TypeLabel: "type", Type: "L4", Pack: true}}},
	} {
		for i, levels := range [][]string{nil, {"node"}, {"rack"}} {
			s := queuestest.New(t, typed, levels...)
			s.AddNodes(1, "L4")
			s.AddNodes(4, "H100")
			requests := s.Backlog().Requests(s.Waiting("a", "job", c.roles...))
			require.Equal(t, c.want[i], requests[len(requests)-1], "%s with %v", name, levels)
		}
	}
}

func TestWhatAClaimCountsAs(t *testing.T) {
	const tooMany = "asks for %d GPUs; queue q has 1"
	for name, c := range map[string]struct{ class, request, reference, says string }{
		"a GPU driver's class":    {`"selectors": [{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]`, `"count": 2`, "Template", fmt.Sprintf(tooMany, 6)},
		"a declared resource":     {`"extendedResourceName": "nvidia.com/gpu"`, `"count": 1`, "Template", fmt.Sprintf(tooMany, 3)},
		"a claim that pods share": {`"extendedResourceName": "nvidia.com/gpu"`, `"count": 2`, "", fmt.Sprintf(tooMany, 2)},
		"all of a node":           {`"extendedResourceName": "nvidia.com/gpu"`, `"allocationMode": "All"`, "Template", "a quota needs a count"},
		"a MIG slice":             {`"selectors": [{"cel": {"expression": "device.attributes['gpu.nvidia.com'].type == 'mig'"}}]`, `"count": 2`, "Template", ""},
		"a fabric channel":        {`"selectors": [{"cel": {"expression": "device.driver == 'compute-domain.nvidia.com'"}}]`, `"count": 2`, "Template", ""},
	} {
		s := queuestest.New(t, "{q: {namespaces: [a], quota: {nvidia.com/gpu: 1}, borrow: true}, lender: {namespaces: [b], quota: {nvidia.com/gpu: 8}, borrow: true}}")
		w := s.Waiting("a", "job", role("node", 3, "", `"resourceClaims": [{"resourceClaim`+c.reference+`Name": "claim"}]`))
		require.Contains(t, s.Backlog().NeverFits(w), "claim, which does not exist", name)

		spec := `{"devices": {"requests": [{"exactly": {"deviceClassName": "class", ` + c.request + `}}]}}`
		if c.reference != "" {
			spec = `{"spec": ` + spec + `}`
		}
		s.Claims = append(s.Claims, queuestest.Decode[queues.StoredClaim](t, `{"metadata": {"namespace": "a", "name": "claim"}, "spec": `+spec+`}`).Claim())
		s.Classes = append(s.Classes, queuestest.Decode[queues.StoredDeviceClass](t, `{"metadata": {"name": "class"}, "spec": {`+c.class+`}}`).DeviceClass())
		why := s.Backlog().NeverFits(w)
		require.Equal(t, c.says == "", why == "", name)
		require.Contains(t, why, c.says, name)
	}
}
