package components

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/api"
	"example.com/training-operator/internal/upstream"
)

// No image of the manager is published. It runs on the unit's own, from a program that is stored in ConfigMaps.

const (
	// ManagerID is that of the charm's own controller.
	ManagerID = "manager"
	// ResumeLabel is on a v1 job that the manager will resume when its old pods are gone.
	ResumeLabel = kube.Prefix + "resume"
)

// IsManager reports whether it is the charm's own controller.
func (c *Component) IsManager() bool { return c.ID == ManagerID }

// SettingsRef names the Secret with the manager's settings. A log target's URL may hold a password.
func (a App) SettingsRef() kube.Ref { return a.Ref(kube.Secret, a.Name+"-manager-settings") }

// ReportRef names the ConfigMap with the manager's report.
func (a App) ReportRef() kube.Ref { return a.Ref(kube.ConfigMap, a.Name+"-manager-report") }

// A UnitImage is the one that Juju runs the charm on.
type UnitImage struct {
	Image       string
	PullSecrets []string
}

// UnitImageOf reads it from the pods of the application's StatefulSet. It is empty if they have no such container.
func UnitImageOf(pod corev1.PodSpec) (unit UnitImage) {
	for _, container := range pod.Containers {
		if container.Name == "charm" {
			unit.Image = container.Image
		}
	}
	for _, secret := range pod.ImagePullSecrets {
		unit.PullSecrets = append(unit.PullSecrets, secret.Name)
	}
	return unit
}

// failoverSeconds is how long the manager's pod stays on a node that is marked as lost. Kubernetes' default is five minutes.
const failoverSeconds = 10

// startManager checks the program before it runs, since others may be able to write ConfigMaps.
const startManager = `set -e
cat /parts/part-* | gzip -d > /program/training-manager
if ! echo "%s  /program/training-manager" | sha256sum -c - > /dev/null 2>&1; then
  echo "fatal: the program in the manager's ConfigMaps has the wrong checksum" >&2
  exit 1
fi
chmod +x /program/training-manager
exec /program/training-manager "$@"`

// runOnUnitImage sets what differs between the manager's pods and those of other controllers.
func (r Renderer) runOnUnitImage(v *view) {
	program := r.Catalog.Manager
	v.Command = append([]string{"/bin/sh", "-c", fmt.Sprintf(startManager, program.SHA256), "training-manager"}, v.Settings.Args...)
	for i := range program.Parts {
		v.Parts = append(v.Parts, r.partName(i))
	}
	v.NodeSelector = labels.Merge(labels.Set{corev1.LabelArchStable: runtime.GOARCH}, v.NodeSelector)
	for _, name := range v.Unit.PullSecrets {
		if !slices.Contains(v.PullSecrets, name) {
			v.PullSecrets = append(slices.Clone(v.PullSecrets), name)
		}
	}
	// Kubernetes goes by the first toleration that matches.
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		v.Tolerations = append([]corev1.Toleration{{
			Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(failoverSeconds)),
		}}, v.Tolerations...)
	}
}

func (r Renderer) partName(i int) string {
	return fmt.Sprintf("%s-manager-%.10s-%02d", r.App.Name, r.Catalog.Manager.SHA256, i)
}

// parts returns the ConfigMaps with the program.
func (r Renderer) parts(in Instance) (objects []kube.Object, err error) {
	for i := range r.Catalog.Manager.Parts {
		key := fmt.Sprintf("part-%02d", i)
		outline := &unstructured.Unstructured{Object: map[string]any{"immutable": true, "binaryData": map[string]any{key: ""}}}
		outline.SetAPIVersion(kube.ConfigMap.APIVersion())
		outline.SetKind(kube.ConfigMap.Name)
		outline.SetNamespace(r.App.Model)
		outline.SetName(r.partName(i))
		r.label(in.Component, outline)
		object, err := kube.NewOutline(kube.ConfigMap, outline, "binaryData", "", func() (json.RawMessage, error) {
			part, err := fs.ReadFile(r.Catalog.Files, upstream.PartFile(i))
			if err != nil {
				return nil, err
			}
			return json.Marshal(map[string][]byte{key: part})
		})
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// ManagerSettings returns their Secret, and their digest. It fills in the labels.
func (r Renderer) ManagerSettings(in Instance, settings api.Settings) (secret kube.Object, digest string, err error) {
	settings.Labels = r.labels(in.Component)
	if settings.Queues != nil {
		settings.Queues.Labels = r.labels(r.Registry.Component("kueue"))
	}
	data, err := json.Marshal(settings)
	if err != nil {
		return secret, "", err
	}
	objects, err := r.objects(in.Component, secretView{r.App.SettingsRef().Name, map[string][]byte{api.SettingsKey: data}}, "charm/secret.json")
	if err != nil {
		return secret, "", err
	}
	return objects[0], api.Digest(data), nil
}

// ManagerProbe returns a ConfigMap that only the manager's webhook is called for.
func (r Renderer) ManagerProbe(in Instance) *unstructured.Unstructured {
	probe := &unstructured.Unstructured{}
	probe.SetAPIVersion(kube.ConfigMap.APIVersion())
	probe.SetKind(kube.ConfigMap.Name)
	probe.SetName(in.ProbeName(""))
	probe.SetLabels(labels.Merge(r.labels(in.Component), labels.Set{noJujuWebhook: "true", ProbeLabel: in.Selector}))
	return probe
}
