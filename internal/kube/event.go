package kube

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A Job is a user's job, as an Event names it.
type Job struct {
	Ref
	UID types.UID
}

// Warn leaves an Event on a job, once for each cause.
func (c *Client) Warn(ctx context.Context, job Job, cause types.UID, reason, message string) error {
	now := metav1.Now()
	manifest, err := json.Marshal(corev1.Event{
		TypeMeta:       metav1.TypeMeta{APIVersion: Event.APIVersion(), Kind: Event.Name},
		ObjectMeta:     metav1.ObjectMeta{Name: job.Name + "." + Digest(string(cause), reason)},
		InvolvedObject: corev1.ObjectReference{APIVersion: job.Kind.APIVersion(), Kind: job.Kind.Name, Namespace: job.Namespace, Name: job.Name, UID: job.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: FieldManager}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
	if err == nil {
		_, err = c.Create(ctx, Event, job.Namespace, manifest)
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
