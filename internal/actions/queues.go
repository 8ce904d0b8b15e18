package actions

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/hook"
	"training-operator/internal/juju"
	"training-operator/internal/kube"
)

// clusterQueue is the little that the charm reads of one.
type clusterQueue struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		CohortName     string
		ResourceGroups []struct{ Flavors []flavor }
	}
	Status struct {
		AdmittedWorkloads, PendingWorkloads int
		FlavorsUsage                        []flavor
		Conditions                          []metav1.Condition
	}
}

type flavor struct {
	Resources []struct {
		Name                          string
		NominalQuota, Total, Borrowed resource.Quantity
	}
}

// amounts holds quantities by resource, summed over flavors.
type amounts map[string]resource.Quantity

func (a amounts) add(name string, amount resource.Quantity) {
	sum := a[name]
	sum.Add(amount)
	a[name] = sum
}

func (a amounts) MarshalYAML() (any, error) {
	texts := map[string]string{}
	for name, amount := range a {
		texts[name] = amount.String()
	}
	return texts, nil
}

type queueRow struct {
	Quota    amounts `yaml:"quota,flow"`
	Used     amounts `yaml:"used,flow"`
	Borrowed amounts `yaml:"borrowed,flow,omitempty"`
	Running  int     `yaml:"running"`
	Waiting  int     `yaml:"waiting"`
	Cohort   string  `yaml:"cohort,omitempty"`
	// Inactive says why it admits nothing.
	Inactive string `yaml:"inactive,omitempty"`
}

func (q clusterQueue) row() queueRow {
	row := queueRow{Quota: amounts{}, Used: amounts{}, Borrowed: amounts{}, Running: q.Status.AdmittedWorkloads, Waiting: q.Status.PendingWorkloads, Cohort: q.Spec.CohortName}
	flavors := slices.Clone(q.Status.FlavorsUsage)
	for _, group := range q.Spec.ResourceGroups {
		flavors = append(flavors, group.Flavors...)
	}
	for _, f := range flavors {
		for _, r := range f.Resources {
			row.Quota.add(r.Name, r.NominalQuota)
			row.Used.add(r.Name, r.Total)
			if !r.Borrowed.IsZero() {
				row.Borrowed.add(r.Name, r.Borrowed)
			}
		}
	}
	if active := meta.FindStatusCondition(q.Status.Conditions, "Active"); active == nil {
		row.Inactive = "no controller has seen it yet"
	} else if active.Status != metav1.ConditionTrue {
		row.Inactive = active.Message
	}
	return row
}

// listQueues shows users' own queues too.
func listQueues(ctx context.Context, s *hook.Session, results juju.Results) error {
	client, err := s.Connect()
	if err != nil {
		return err
	}
	rows, running, waiting := map[string]queueRow{}, 0, 0
	for _, r := range s.Registry.Resources() {
		if !r.Queue {
			continue
		}
		err := kube.Each(ctx, client, r.Kind, kube.Selector{}, func(q clusterQueue) bool {
			rows[q.Metadata.Name] = q.row()
			running, waiting = running+q.Status.AdmittedWorkloads, waiting+q.Status.PendingWorkloads
			return true
		})
		if err != nil {
			return err
		}
	}
	results["count"], results["running"], results["waiting"] = fmt.Sprint(len(rows)), fmt.Sprint(running), fmt.Sprint(waiting)
	if len(rows) == 0 {
		results["message"] = "there are no queues; the option queues makes them"
		return nil
	}
	setYAML(results, "queues", rows)
	return nil
}
