package kube

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// beforeFirstApply is the manager to which the API server gives the fields of an
// object that had no record of its managers.
const beforeFirstApply = "before-first-apply"

const aggregator = "clusterrole-aggregation-controller"

var identityField = fieldpath.MakePathOrDie("metadata", "annotations", identityAnnotation)

// AppliedByCharm reports whether some application of this charm applied this
// very object, or the one that it was restored from. A copy under another name
// has the same labels, and does not count.
func AppliedByCharm(ref Ref, live *metav1.ObjectMeta) bool {
	if live == nil {
		return false
	}
	if identity, marked := live.Annotations[identityAnnotation]; marked {
		return identity == ref.String()
	}
	// The first format had no such annotation. A record that is older than its object was copied.
	return slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return isOurs(entry) && !entry.Time.Before(&live.CreationTimestamp)
	})
}

// HasDigest reports whether an object, or the one that it was copied from, was applied by the charm.
func HasDigest(live *metav1.ObjectMeta) bool { return live.Annotations[digestAnnotation] != "" }

// DigestOf returns that of what the charm last applied.
func DigestOf(live *metav1.ObjectMeta) string { return live.Annotations[digestAnnotation] }

// AppliedBy reports whether a field manager has applied an object.
func AppliedBy(live *metav1.ObjectMeta, manager string) bool {
	return live != nil && slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply
	})
}

// Installers names the other field managers that have installed an object, as
// opposed to editing it.
func Installers(live *metav1.ObjectMeta) []string {
	return managers(live, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply && entry.Manager != aggregator ||
			slices.Contains([]string{"helm", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "argocd-controller"}, entry.Manager)
	})
}

// Restorers names the field managers that hold the charm's fields because they
// put its object back from a backup.
func Restorers(live *metav1.ObjectMeta) []string {
	applied := AppliedBy(live, FieldManager)
	return managers(live, func(entry metav1.ManagedFieldsEntry) bool {
		switch {
		case entry.Manager == beforeFirstApply:
			return true
		// Parsing is slow, and few entries mention the charm's annotations at all.
		case entry.FieldsV1 == nil || !strings.Contains(entry.FieldsV1.GetRawString(), Prefix):
			return false
		}
		fields := fieldsOf(entry)
		return fields.Has(identityField) || !applied && fields.Has(fieldpath.MakePathOrDie("metadata", "annotations", digestAnnotation))
	})
}

func managers(live *metav1.ObjectMeta, match func(metav1.ManagedFieldsEntry) bool) []string {
	if live == nil {
		return nil
	}
	var names []string
	for _, entry := range live.ManagedFields {
		if entry.Manager != FieldManager && entry.Subresource == "" && match(entry) {
			names = append(names, entry.Manager)
		}
	}
	return names
}

func isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// fieldsOf returns no fields for a record that cannot be read, which then counts as drift.
func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := fieldpath.NewSet()
	if entry.FieldsV1 == nil || set.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
		return fieldpath.NewSet()
	}
	return set
}

// inherit merges other managers' fields into the charm's.
func (c *Client) inherit(ctx context.Context, object Object, live *metav1.ObjectMeta, from []string) (*metav1.ObjectMeta, error) {
	if len(from) == 0 {
		return live, nil
	}
	fields := fieldpath.NewSet()
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range live.ManagedFields {
		if isOurs(entry) || entry.Subresource == "" && slices.Contains(from, entry.Manager) {
			fields = fields.Union(fieldsOf(entry))
		} else {
			entries = append(entries, entry)
		}
	}
	data, err := fields.ToJSON()
	if err != nil {
		return nil, err
	}
	entries = append(entries, metav1.ManagedFieldsEntry{
		Manager: FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: object.Kind.APIVersion(),
		Time: new(metav1.Now()), FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(data)),
	})
	return c.patch(ctx, object.Ref, patch{"metadata": patch{"resourceVersion": live.ResourceVersion, "managedFields": entries}}, forReal)
}

// IsCopy reports whether an object says that it was applied under another name.
func IsCopy(ref Ref, live *metav1.ObjectMeta) bool {
	identity, marked := live.Annotations[identityAnnotation]
	return marked && identity != ref.String()
}

// OnlyAggregated picks out the empty shell of a ClusterRole that Kubernetes'
// aggregation controller brings back if it writes just after a deletion.
func OnlyAggregated(live *metav1.ObjectMeta) bool {
	return len(live.Labels)+len(live.Annotations) == 0 && !slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != aggregator
	})
}

// Adopted reports whether a user has handed an object over, and the charm has yet to apply it.
func Adopted(live *metav1.ObjectMeta) bool {
	return live.Annotations[AdoptAnnotation] == "true" && !AppliedBy(live, FieldManager)
}
