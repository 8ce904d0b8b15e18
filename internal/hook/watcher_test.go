package hook

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/snapshot"
)

func TestTheWatcherGetsOnlyWhatTheHookReadAndDependsOn(t *testing.T) {
	app, registry := components.App{Name: "app", Model: "m"}, components.Builtin()
	read, unread := registry.Components[0], registry.Components[1]
	awaited, rival, stranger := app.Ref(kube.Secret, "pull"), app.Instance(read).WebhookRefs()[0], kube.ValidatingWebhooks.Ref("", "someone-elses")
	o := observationOf(&snapshot.Snapshot{
		Served:         map[kube.Kind]bool{kube.Secret: true, kube.Policy: false},
		Exact:          kube.Inventory{awaited: nil, kube.Policy.Ref("", "guard"): nil, rival: &metav1.ObjectMeta{}, stranger: &metav1.ObjectMeta{}},
		WebhookConfigs: map[kube.Ref]*snapshot.WebhookConfig{rival: {}, stranger: {}},
		Answers: map[snapshot.Query]snapshot.Answer{
			{Topic: snapshot.ControllerOf, Component: read.ID}:   {Controller: &snapshot.Controller{Listed: make([]corev1.Pod, 1)}},
			{Topic: snapshot.ControllerOf, Component: unread.ID}: {},
		},
	}, app, registry)

	require.ElementsMatch(t, []kube.Ref{awaited, rival}, slices.Collect(maps.Keys(o.Needed)))
	require.Equal(t, []string{read.LeaseName}, slices.Collect(maps.Keys(o.Leases)))
	require.Equal(t, components.PodLabel+" in ("+app.Instance(read).Selector+")", o.PodLabels)
	require.Len(t, o.Pods, 1)
}
