package workload_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	sigsyaml "sigs.k8s.io/yaml"

	"training-operator/internal/config"
	"training-operator/internal/config/configtest"
	"training-operator/internal/kube"
	"training-operator/internal/pebble"
	"training-operator/internal/pki"
	"training-operator/internal/workload"
)

var site = workload.Site{App: "training-operator", Model: "kubeflow"}

var certificates = sync.OnceValues(func() (pki.Step, error) {
	return pki.Advance(pki.State{Names: site.Instance(workload.Operator).CertificateNames(), Now: time.Now()}, pki.Goal{})
})

// render decodes strictly, so a key that a value smuggled in is an error.
func render(t *testing.T, spec workload.Spec) (deployment appsv1.Deployment, layer pebble.Layer) {
	var err error
	spec.Certificates, err = certificates()
	require.NoError(t, err)
	objects, err := site.Instance(workload.Operator).Render(spec)
	require.NoError(t, err)
	for _, object := range objects {
		text, err := json.Marshal(object)
		require.NoError(t, err)
		switch object.Kind {
		case kube.Deployment:
			require.NoError(t, sigsyaml.UnmarshalStrict(text, &deployment))
		case kube.ConfigMap:
			var files corev1.ConfigMap
			require.NoError(t, sigsyaml.UnmarshalStrict(text, &files))
			require.NoError(t, yaml.Unmarshal([]byte(files.Data["layer.yaml"]), &layer))
		}
	}
	return deployment, layer
}

func defaults(t *testing.T) config.Config {
	cfg, err := configtest.Parse(t, nil)
	require.NoError(t, err)
	return cfg
}

// FuzzOptions covers every parser, and what becomes of the values they accept.
func FuzzOptions(f *testing.F) {
	options, err := configtest.Defaults()
	require.NoError(f, err)
	names := slices.Sorted(maps.Keys(options))
	for i := range names {
		for _, value := range []string{
			"yes", "1e3", "a=null", "tfjob", "500Mi", "x.example/y:1", "a --leader-elect=false", "a\nservices: {b: {}}", "\"\n---\n{}", "{{.}}",
			"[{key: on, value: 010}]", "- &a {key: a}\n- *a", "&a [*a]", "- <<: {key: a}",
		} {
			f.Add(uint8(i), value)
		}
	}
	f.Fuzz(func(t *testing.T, i uint8, value string) {
		name := names[int(i)%len(names)]
		cfg, err := configtest.Parse(t, configtest.Options{name: value})
		if err != nil {
			require.ErrorContains(t, err, name)
			require.Less(t, len(err.Error()), 1500)
			return
		}
		deployment, layer := render(t, workload.Spec{Config: cfg})
		pod := deployment.Spec.Template.Spec
		require.Len(t, pod.Containers, 1)
		require.Equal(t, cfg.OperatorImage, pod.Containers[0].Image)
		require.Equal(t, cfg.Tolerations, pod.Tolerations)
		require.Equal(t, cfg.PriorityClass, pod.PriorityClassName)
		require.True(t, maps.Equal(cfg.NodeSelector, pod.NodeSelector))

		require.Equal(t, []string{pebble.Name}, slices.Collect(maps.Keys(layer.Services)))
		added := slices.DeleteFunc(strings.Fields(layer.Services[pebble.Name].Command)[3:], func(word string) bool {
			return name == "job-kinds" && strings.HasPrefix(word, "--enable-scheme=")
		})
		require.LessOrEqual(t, len(added), 1, "an option is at most one flag")
	})
}

func TestLogTargetsDoNotChangeThePod(t *testing.T) {
	plain, _ := render(t, workload.Spec{Config: defaults(t)})
	target := pebble.NewLogTarget("http://loki/\"\n---\nx: {{.}}", map[string]string{"a": "no"})
	logging, layer := render(t, workload.Spec{Config: defaults(t), Targets: map[string]pebble.LogTarget{"loki-0": target}})
	require.Equal(t, plain.Spec, logging.Spec)
	require.Equal(t, target, layer.LogTargets["loki-0"])
}

// These annotations are stored in users' clusters, so the text must go on being read.
func TestStoredMemory(t *testing.T) {
	var stored appsv1.Deployment
	require.NoError(t, sigsyaml.Unmarshal([]byte(`
metadata:
  annotations:
    charm.training-operator/launches: '[{"image":"a","launch":"direct"},{"image":"b","launch":"pebble-basic"},{"image":"c","launch":"pebble-closed"}]'
    charm.training-operator/log-targets: abc
    charm.training-operator/mesh-labels: '{"k":"v"}'
spec: {template: {metadata: {annotations: {charm.training-operator/restart: then}}}}`), &stored))
	memory := workload.Recall(&stored)
	require.Equal(t, []workload.Launch{workload.Direct, workload.BasicPebble, workload.ClosedPebble, workload.LivePebble},
		[]workload.Launch{memory.LaunchOf("a"), memory.LaunchOf("b"), memory.LaunchOf("c"), memory.LaunchOf("new")})

	again, _ := render(t, workload.Spec{Config: defaults(t), Memory: memory})
	require.Subset(t, again.Annotations, stored.Annotations)
	require.Subset(t, again.Spec.Template.Annotations, stored.Spec.Template.Annotations)
}

func TestVersion(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("ab", 32)
	for image, want := range map[string]string{
		"a/b:1.9.3-9e9ea13": "1.9.3", "h:5000/b:v2.4.0" + digest: "2.4.0", "b:v1-855e096": "v1-855e096", "b" + digest: "abababababab", "h:5000/b": "latest",
	} {
		require.Equal(t, want, workload.Version(image))
	}
}

func TestEveryWordOfJobKindsHasAComponent(t *testing.T) {
	var words []string
	for _, component := range workload.Components {
		for _, kind := range component.Kinds {
			words = append(words, kind.Option)
		}
	}
	require.Equal(t, config.JobKinds, slices.Compact(words))
}
