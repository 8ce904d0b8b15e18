package standin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	labelName      = "app.kubernetes.io/name"
	labelManagedBy = "app.kubernetes.io/managed-by"
	labelCreatedBy = "app.juju.is/created-by"
	labelModelName = "model.juju.is/name"
	labelModelID   = "model.juju.is/id"
	labelNoWebhook = "model.juju.is/disable-webhook"
	labelLifecycle = "juju-resource-lifecycle"

	jujuVersion = "3.6.11"
)

// ModelOptions vary a model.
type ModelOptions struct {
	// Labels are added to the namespace, as for Pod Security.
	Labels map[string]string
	// Env is added to every hook's environment, as a model's proxy settings are.
	Env []string
	// ListBrokenRelations keeps a relation in relation-ids during its
	// relation-broken hook, as early releases of Juju 3.4 do.
	ListBrokenRelations bool
	// IgnoreDisableWebhook has the labelling webhook label objects even if they
	// have model.juju.is/disable-webhook, as a later Juju might.
	IgnoreDisableWebhook bool
	// JujuExec puts juju-exec in each pod, so a charm may run between a test's steps.
	JujuExec bool
}

// A Model is a namespace with applications.
type Model struct {
	Name, UUID string

	controller *Controller
	options    ModelOptions
	webhook    *httptest.Server
	apps       sync.Map // name to *Application
	refusals   refusals
}

// AddModel creates the namespace and returns once Juju's labelling webhook is in effect.
func (c *Controller) AddModel(ctx context.Context, name string, options ModelOptions) (*Model, error) {
	m := &Model{Name: name, UUID: string(uuid.NewUUID()), controller: c, options: options}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: m.labels()}}
	maps.Copy(namespace.Labels, options.Labels)
	_, err := c.kube.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if err == nil {
		err = m.startWebhook(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot add the model %s: %w", name, err)
	}
	return m, nil
}

func (m *Model) labels() labels.Set {
	return labels.Set{labelManagedBy: "juju", labelModelName: m.Name, labelModelID: m.UUID}
}

// Destroy is `juju destroy-model --force`: without hooks, it deletes the
// namespace and the cluster-scoped objects that have the model's labels. The
// namespace takes some seconds to go; see WaitGone. A refused deletion is no
// error; see SweepErrors.
func (m *Model) Destroy(ctx context.Context) error {
	defer m.webhook.Close()
	err := errors.Join(m.KillPods(), m.sweepCollections(ctx))
	if err == nil {
		err = m.controller.kube.CoreV1().Namespaces().Delete(ctx, m.Name, metav1.DeleteOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot destroy the model %s: %w", m.Name, err)
	}
	return nil
}

// WaitGone waits until a destroyed model's name can be used again.
func (m *Model) WaitGone(ctx context.Context) error {
	return poll(ctx, "the namespace "+m.Name+" to go", func(ctx context.Context) (bool, error) {
		_, err := m.controller.kube.CoreV1().Namespaces().Get(ctx, m.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return false, err
	})
}

func poll(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*time.Minute, true, done); err != nil {
		return fmt.Errorf("cannot wait for %s: %w", what, err)
	}
	return nil
}
