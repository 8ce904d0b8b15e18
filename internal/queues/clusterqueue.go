package queues

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/resources"
)

// Annotations of the charm's ClusterQueues.
const (
	// unbookedAnnotation says by how much the quota is lowered, while it is.
	unbookedAnnotation = kube.Prefix + "unbooked"
	// quotaAnnotation has the quota as the option gives it, which the spec may repeat or reduce.
	quotaAnnotation = kube.Prefix + "quota"
)

const hold = "Hold"

// unlimited is the quota of pods in a queue that sets none.
var unlimited = resource.MustParse("1G")

// A ClusterQueue holds a quota.
type ClusterQueue struct {
	header
	Spec struct {
		NamespaceSelector metav1.LabelSelector         `json:"namespaceSelector"`
		CohortName        string                       `json:"cohortName,omitempty"`
		Preemption        preemption                   `json:"preemption"`
		ResourceGroups    []resourceGroup              `json:"resourceGroups,omitempty"`
		StopPolicy        string                       `json:"stopPolicy,omitempty"`
		FairSharing       map[string]resource.Quantity `json:"fairSharing,omitempty"`
		AdmissionScope    map[string]string            `json:"admissionScope,omitempty"`
		Checks            *checksStrategy              `json:"admissionChecksStrategy,omitempty"`
	} `json:"spec"`
	Status struct {
		AdmittedWorkloads, PendingWorkloads int
		FlavorsUsage                        []struct {
			Name      string
			Resources []struct {
				Name            string
				Total, Borrowed resource.Quantity
			}
		}
		Conditions []metav1.Condition
	} `json:"status,omitzero"`
}

type preemption struct {
	WithinClusterQueue  string `json:"withinClusterQueue"`
	ReclaimWithinCohort string `json:"reclaimWithinCohort"`
}

type resourceGroup struct {
	CoveredResources []string       `json:"coveredResources"`
	Flavors          []flavorQuotas `json:"flavors"`
}

type flavorQuotas struct {
	Name      string          `json:"name"`
	Resources []resourceQuota `json:"resources"`
}

type resourceQuota struct {
	Name           string             `json:"name"`
	NominalQuota   resource.Quantity  `json:"nominalQuota"`
	BorrowingLimit *resource.Quantity `json:"borrowingLimit,omitempty"`
	LendingLimit   *resource.Quantity `json:"lendingLimit,omitempty"`
}

func (s Spec) clusterQueue(l layout, namespaces []string, a Adjustment) *ClusterQueue {
	cq := &ClusterQueue{header: headerOf(ClusterQueueKind.Ref("", l.Name))}
	totals, _ := json.Marshal(l.totals())
	cq.Annotations = map[string]string{quotaAnnotation: string(totals), "kubernetes.io/description": l.describe()}
	if unbooked := a.describeUnbooked(); unbooked != "" {
		cq.Annotations[unbookedAnnotation] = unbooked
	}
	spec := &cq.Spec
	if len(l.quotas) > 0 {
		spec.Checks = &checksStrategy{[]checkRule{{s.CheckName()}}}
	}

	selected := metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: namespaces}
	if len(namespaces) == 0 {
		selected.Operator = metav1.LabelSelectorOpDoesNotExist
	}
	spec.NamespaceSelector.MatchExpressions = []metav1.LabelSelectorRequirement{selected}
	if a.MovedAway > 0 {
		// When such a job ends, Kueue looks at its namespace's new queue. Only a change of the spec has it look at this one.
		spec.NamespaceSelector.MatchExpressions = append(spec.NamespaceSelector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: kube.Prefix + "moved-jobs", Operator: metav1.LabelSelectorOpNotIn, Values: []string{strconv.Itoa(a.MovedAway)}})
	}

	spec.Preemption = preemption{WithinClusterQueue: "Never", ReclaimWithinCohort: "Never"}
	if l.Borrow {
		spec.CohortName = s.App
		spec.Preemption.ReclaimWithinCohort = "Any"
	}
	if l.Preempt {
		spec.Preemption.WithinClusterQueue = "LowerPriority"
	}
	if l.Hold {
		spec.StopPolicy = hold
	}
	if l.Weight != nil {
		spec.FairSharing = map[string]resource.Quantity{"weight": *l.Weight}
	}
	if s.Weighted() && len(l.quotas) > 0 {
		spec.AdmissionScope = map[string]string{"admissionMode": "UsageBasedAdmissionFairSharing"}
	}
	for _, g := range l.groups {
		rendered := resourceGroup{CoveredResources: g.resources}
		for _, f := range g.flavors {
			quotas := flavorQuotas{Name: f.name}
			for _, name := range g.resources {
				quotas.Resources = append(quotas.Resources, l.quotaOn(f, name, a))
			}
			rendered.Flavors = append(rendered.Flavors, quotas)
		}
		spec.ResourceGroups = append(spec.ResourceGroups, rendered)
	}
	return cq
}

func (l layout) quotaOn(f flavor, name string, a Adjustment) resourceQuota {
	quota := resourceQuota{Name: name}
	if l.quotas[name] == nil {
		quota.NominalQuota = unlimited
		if l.Borrow {
			quota.LendingLimit = &resource.Quantity{}
		}
		return quota
	}
	i := slices.IndexFunc(l.quotas[name], func(own share) bool { return own.name == f.name })
	if i < 0 {
		return quota
	}
	quota.NominalQuota = l.quotas[name][i].amount
	nominal := resources.Units(name, quota.NominalQuota)
	unbooked := a.Unbooked[f.pool(name)]
	if unbooked > 0 {
		quota.NominalQuota = resources.Quantity(name, max(nominal-unbooked, 0))
	}
	limit, capped := l.BorrowCaps[name]
	allotted, divided := a.BorrowLimits[f.pool(name)]
	switch {
	// What is used beyond the quota is borrowed, and Kueue does not see that.
	case l.Borrow && unbooked > nominal:
		quota.BorrowingLimit = &resource.Quantity{}
	case divided:
		quota.BorrowingLimit = new(resources.Quantity(name, allotted))
	case capped:
		quota.BorrowingLimit = &limit
	}
	return quota
}

// Borrowing returns a flavor's limit on borrowing a resource, which is nil for none, and how much Kueue says is borrowed.
func (q *ClusterQueue) Borrowing(flavor, name string) (limit *resource.Quantity, borrowed resource.Quantity) {
	for _, group := range q.Spec.ResourceGroups {
		for _, f := range group.Flavors {
			for _, r := range f.Resources {
				if f.Name == flavor && r.Name == name {
					limit = r.BorrowingLimit
				}
			}
		}
	}
	for _, f := range q.Status.FlavorsUsage {
		for _, r := range f.Resources {
			if f.Name == flavor && r.Name == name {
				borrowed = r.Borrowed
			}
		}
	}
	return limit, borrowed
}

// IsLowered reports whether the manager has taken from its quota what Kueue has not booked.
func (q *ClusterQueue) IsLowered() bool { return q.Annotations[unbookedAnnotation] != "" }

// Observed reports whether Kueue goes by the queue's present spec.
func (q *ClusterQueue) Observed() bool {
	active := meta.FindStatusCondition(q.Status.Conditions, "Active")
	return active != nil && active.ObservedGeneration == q.Generation
}

// describe is for researchers, who cannot read the option.
func (q *Queue) describe() string {
	var parts []string
	for _, name := range q.Resources() {
		amount := new(q.Quota[name]).String()
		if len(q.Types[name]) > 0 {
			var types []string
			for _, t := range q.Types[name] {
				types = append(types, t.Amount.String()+" "+t.Type)
			}
			amount = strings.Join(types, ", ")
		}
		if limit, capped := q.BorrowCaps[name]; capped {
			amount += ", and " + limit.String() + " to borrow"
		}
		parts = append(parts, name+": "+amount)
	}
	if q.Borrow {
		parts = append(parts, "borrows idle quota")
	}
	if q.MaxTime > 0 {
		parts = append(parts, "max-time: "+q.MaxTime.String())
	}
	if q.Requeue > 0 {
		parts = append(parts, "requeue: "+strconv.Itoa(q.Requeue))
	}
	if q.Preempt {
		parts = append(parts, "a higher priority stops a lower one")
	}
	if q.Hold {
		parts = append(parts, "on hold")
	}
	return strings.Join(parts, "; ")
}

// totals sums each resource's quota over its types.
func (q *Queue) totals() Amounts {
	totals := Amounts{}
	for _, name := range q.Resources() {
		totals.add(name, q.Quota[name])
		for _, t := range q.Types[name] {
			totals.add(name, t.Amount)
		}
	}
	return totals
}
