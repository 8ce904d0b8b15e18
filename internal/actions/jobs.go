package actions

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/validation"

	"training-operator/internal/config"
	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/reconcile"
	"training-operator/internal/workload"
)

// jobStates are in order of precedence: a job keeps its Created condition for ever.
var jobStates = []string{"failed", "succeeded", "suspended", "restarting", "running", "created"}

// job is the part of a job that is decoded, so that a page of them stays small.
type job struct {
	Metadata struct {
		Name, Namespace   string
		CreationTimestamp time.Time
	}
	Status struct {
		Conditions []struct{ Type, Status string }
		// JobsStatus is a TrainJob's only sign of running.
		JobsStatus []struct{ Active int }
	}
	kind string
}

func (j job) state() string {
	held := []string{"created"}
	for _, c := range j.Status.Conditions {
		if c.Status == "True" {
			held = append(held, strings.Replace(strings.ToLower(c.Type), "complete", "succeeded", 1))
		}
	}
	if slices.ContainsFunc(j.Status.JobsStatus, func(s struct{ Active int }) bool { return s.Active > 0 }) {
		held = append(held, "running")
	}
	return jobStates[slices.IndexFunc(jobStates, func(state string) bool { return slices.Contains(held, state) })]
}

type jobFilter struct {
	Namespace, Kind, State string
	Limit                  int
}

func (f *jobFilter) check() error {
	f.Namespace, f.Kind, f.State = strings.TrimSpace(f.Namespace), strings.ToLower(strings.TrimSpace(f.Kind)), strings.ToLower(strings.TrimSpace(f.State))
	switch {
	case f.Namespace != "" && len(validation.IsDNS1123Label(f.Namespace)) > 0:
		return fmt.Errorf("invalid namespace %.80q; want the name of one namespace", f.Namespace)
	case f.Kind != "" && !slices.Contains(config.JobKinds, f.Kind):
		return fmt.Errorf("invalid kind %.80q; want one of %s", f.Kind, strings.Join(config.JobKinds, ", "))
	case f.State != "" && !slices.Contains(jobStates, f.State):
		return fmt.Errorf("invalid state %.80q; want one of %s", f.State, strings.Join(jobStates, ", "))
	}
	return nil
}

// A census counts jobs and keeps only the newest few.
type census struct {
	total           int
	byKind, byState map[string]int
	newest          []job
}

// takeCensus includes disabled kinds, whose jobs are still there.
func takeCensus(ctx context.Context, s *reconcile.Session, client *kube.Client, filter jobFilter) (*census, error) {
	c := &census{byKind: map[string]int{}, byState: map[string]int{}}
	for _, kind := range slices.Concat(workload.Operator.Kinds, workload.Trainer.Kinds) {
		if filter.Kind != "" && filter.Kind != kind.Option {
			continue
		}
		s.Juju.Progress(ctx, "reading "+kind.Resource)
		err := kube.Each(ctx, client, kind.Kind, filter.Namespace, func(j job) bool {
			if j.kind = kind.Option; filter.State == "" || filter.State == j.state() {
				c.add(j, filter.Limit)
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *census) add(j job, limit int) {
	c.total++
	c.byKind[j.kind]++
	c.byState[j.state()]++
	at, _ := slices.BinarySearchFunc(c.newest, j, func(kept, j job) int {
		if kept.Metadata.CreationTimestamp.Before(j.Metadata.CreationTimestamp) {
			return 1
		}
		return -1
	})
	c.newest = slices.Insert(c.newest, at, j)
	c.newest = c.newest[:min(len(c.newest), limit)]
}

func listJobs(ctx context.Context, s *reconcile.Session, results juju.Results) error {
	filter, err := juju.ActionParams[jobFilter](ctx, s.Juju)
	if err != nil {
		return err
	}
	if err := filter.check(); err != nil {
		return err
	}
	client, err := s.Connect()
	if err != nil {
		return err
	}
	c, err := takeCensus(ctx, s, client, filter)
	if err != nil {
		return err
	}
	results["total"] = fmt.Sprint(c.total)
	for kind, count := range c.byKind {
		results["by-kind."+kind] = fmt.Sprint(count)
	}
	for state, count := range c.byState {
		results["by-state."+state] = fmt.Sprint(count)
	}
	// Whole rows are left out rather than have the list cut in the middle of one.
	var rows strings.Builder
	shown := 0
	for _, j := range c.newest {
		row := fmt.Sprintf("- {kind: %s, namespace: %q, name: %q, state: %s, age: %s}\n",
			j.kind, j.Metadata.Namespace, j.Metadata.Name, j.state(), duration.HumanDuration(s.Now().Sub(j.Metadata.CreationTimestamp)))
		if rows.Len()+len(row) > juju.MaxValue {
			break
		}
		rows.WriteString(row)
		shown++
	}
	if results["jobs"], results["shown"] = rows.String(), fmt.Sprint(shown); shown == 0 {
		results["jobs"] = "[]"
	}
	return nil
}
