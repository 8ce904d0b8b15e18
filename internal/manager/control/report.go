package control

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/manager/store"
)

// A Report keeps the ConfigMap from which hooks make the status.
type Report struct {
	env *Env
	// Stored must be running before the report is used.
	Stored *store.Store[corev1.ConfigMap]

	mu      sync.Mutex
	current *api.Report
	isFirst bool
	queue   Queue
}

// NewReport returns the application's.
func NewReport(env *Env) *Report {
	ref := env.App.ReportRef()
	return &Report{env: env, Stored: store.Whole[corev1.ConfigMap](env.Client, kube.Selection{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name})}
}

func (r *Report) stored() *corev1.ConfigMap {
	ref := r.env.App.ReportRef()
	return r.Stored.Get(ref.Namespace + "/" + ref.Name)
}

// load has a new leader go on from the last one's report, so that it wakes no hook.
func (r *Report) load() {
	if stored := r.stored(); r.current == nil && stored != nil {
		r.current = api.ReadReport(stored.Data)
	}
	if r.current == nil {
		r.current = &api.Report{}
		r.isFirst = true
	}
}

// Update is for the leader's reconcilers. isFirst is set if no earlier leader has left a report.
func (r *Report) Update(change func(report *api.Report, isFirst bool)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.load()
	change(r.current, r.isFirst)
	if r.queue != nil {
		r.queue.Add(Only)
	}
}

// Reconciler writes it when it has changed.
func (r *Report) Reconciler() Reconciler {
	return Reconciler{Name: "report", Reconcile: r.reconcile, Watch: func(ctx context.Context, queue Queue) {
		r.mu.Lock()
		r.queue = queue
		r.mu.Unlock()
		r.env.OnSettings(ctx, func() { queue.Add(Only) })
		r.Stored.OnChange(ctx, func(string, *corev1.ConfigMap) { queue.Add(Only) })
	}}
}

func (r *Report) encode(settings *Settings) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.load()
	// With queues, it is their reconciler that knows when the settings are in effect.
	if settings.Queues == nil {
		r.current = &api.Report{Settings: settings.Digest, Outage: r.current.Outage}
	}
	return json.Marshal(r.current)
}

func (r *Report) reconcile(ctx context.Context, _ string) (time.Time, error) {
	settings := r.env.Settings()
	if settings == nil || settings.Secret == "" {
		return time.Time{}, nil
	}
	text, err := r.encode(settings)
	if err != nil {
		return time.Time{}, err
	}
	ref := r.env.App.ReportRef()
	content := &unstructured.Unstructured{Object: map[string]any{"data": map[string]any{api.ReportKey: string(text)}}}
	content.SetAPIVersion(ref.Kind.APIVersion())
	content.SetKind(ref.Kind.Name)
	content.SetNamespace(ref.Namespace)
	content.SetName(ref.Name)
	content.SetLabels(settings.Labels)
	// Juju's own clean-up knows only what hooks have made.
	content.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: kube.Secret.Name, Name: r.env.App.SettingsRef().Name, UID: settings.Secret}})
	object, err := kube.NewObject(ref.Kind, content)
	if err != nil {
		return time.Time{}, err
	}
	if stored := r.stored(); stored != nil && object.Drift(&stored.ObjectMeta) == nil {
		return time.Time{}, nil
	}
	return time.Time{}, r.env.Client.Apply(ctx, object, kube.ApplyOptions{})
}
