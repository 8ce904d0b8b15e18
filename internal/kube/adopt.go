package kube

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Predecessor is the field manager of the Python charm.
const Predecessor = "lightkube"

// FromPredecessor reports whether the Python charm still owns part of an object.
func FromPredecessor(live *metav1.ObjectMeta) bool {
	return live != nil && slices.ContainsFunc(live.ManagedFields, isPredecessor)
}

// AppliedByCharm reports whether any application of this charm has applied an object.
func AppliedByCharm(live *metav1.ObjectMeta) bool {
	return live != nil && slices.ContainsFunc(live.ManagedFields, isOurs)
}

func isPredecessor(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == Predecessor && entry.Operation == metav1.ManagedFieldsOperationApply
}

// isInstaller picks out the tools that install an operator without Juju.
func isInstaller(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && (strings.HasPrefix(entry.Manager, "kubectl") || entry.Manager == "helm")
}

// adopt gives the charm the fields of whoever installed the object before it,
// so that the next apply removes those that are no longer wanted.
func (c *Client) adopt(ctx context.Context, object Object, live *metav1.ObjectMeta) (*metav1.ObjectMeta, error) {
	inherit := isPredecessor
	if !FromPredecessor(live) && !AppliedByCharm(live) {
		inherit = isInstaller
	}
	if !slices.ContainsFunc(live.ManagedFields, inherit) {
		return live, nil
	}
	fields := fieldSet{}
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range live.ManagedFields {
		if inherit(entry) || isOurs(entry) {
			fields.add(parseFields(entry))
		} else {
			entries = append(entries, entry)
		}
	}
	ours := metav1.ManagedFieldsEntry{
		Manager:    FieldManager,
		Operation:  metav1.ManagedFieldsOperationApply,
		APIVersion: object.Kind.APIVersion(),
		FieldsType: "FieldsV1",
	}
	data, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(data, &ours.FieldsV1)
	}
	if err != nil {
		return nil, err
	}
	return c.patch(ctx, object.Ref, patch{Metadata: &metaPatch{
		ResourceVersion: live.ResourceVersion,
		ManagedFields:   append(entries, ours),
	}})
}

func (s fieldSet) add(other fieldSet) {
	for name, child := range other {
		if s[name] == nil {
			s[name] = fieldSet{}
		}
		s[name].add(child)
	}
}
