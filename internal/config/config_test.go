package config_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/config/configtest"
)

func TestDefaults(t *testing.T) {
	c, err := configtest.Parse(t, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"pytorchjob", "tfjob", "mpijob", "xgboostjob", "paddlejob", "jaxjob"}, c.JobKinds)
	require.Empty(t, c.Resources.Limits)
	require.Zero(t, c.Threads+c.QPS+c.Burst, "the charm chooses")
	require.True(t, c.AcceptJobs && c.ProtectCRDs && c.Watcher && !c.HostNetwork)
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	c, err := configtest.Parse(t, configtest.Options{
		"job-kinds":                "\ufeff TFJob,\r\n pytorchjob tfjob ,,\n",
		"gang-scheduler":           " Volcano\n",
		"node-selector":            "a.b/c = d ,\r\nempty=,",
		"image-pull-secrets":       "b,a\nb,",
		"log-level":                "ERROR ",
		"memory-limit":             "1.5Gi\r\n",
		"cpu-request":              "",
		"trainer-runtime-registry": "localhost:5000/ml/\n",
		"pytorch-init-image":       " alpine@sha256:" + strings.Repeat("a", 64) + "\n",
	})
	require.NoError(t, err)
	require.Equal(t, []string{"pytorchjob", "tfjob"}, c.JobKinds)
	require.Equal(t, "volcano", c.GangScheduler)
	require.Equal(t, map[string]string{"a.b/c": "d", "empty": ""}, c.NodeSelector)
	require.Equal(t, []string{"a", "b"}, c.ImagePullSecrets)
	require.Equal(t, "error", c.LogLevel)
	require.Equal(t, "1536Mi", c.Resources.Limits.Memory().String())
	require.NotContains(t, c.Resources.Requests, corev1.ResourceCPU)
	require.Equal(t, "localhost:5000/ml", c.RuntimeRegistry)
	require.Equal(t, "alpine@sha256:"+strings.Repeat("a", 64), c.PyTorchInitImage)
}

func TestTolerations(t *testing.T) {
	want := []corev1.Toleration{{Key: "gpu", Operator: "Equal", Value: "1.10", Effect: "NoExecute", TolerationSeconds: new(int64(30))}}
	const block = "- key: gpu\n  operator: Equal\n  value: 1.10\n  effect: NoExecute\n  tolerationSeconds: 30\n"
	for name, text := range map[string]string{
		"YAML":            block,
		"CRLF":            strings.ReplaceAll(block, "\n", "\r\n"),
		"from a web page": strings.ReplaceAll(block, " ", "\u00a0"),
		"indented":        "    " + strings.ReplaceAll(block, "\n", "\n    "),
		"under its key":   "tolerations:\n" + block,
		"with markers":    "---\n# GPUs\n" + block + "---\n",
		"one, lowercase":  "{key: gpu, operator: equal, value: 1.10, effect: noexecute, tolerationSeconds: 30}",
		"JSON":            "[\n\t{\"key\": \"gpu\", \"operator\": \"Equal\", \"value\": \"1.10\", \"effect\": \"NoExecute\", \"tolerationSeconds\": 30},\n],\n",
	} {
		c, err := configtest.Parse(t, configtest.Options{"tolerations": text})
		require.NoError(t, err, name)
		require.Equal(t, want, c.Tolerations, name)
	}
}

func TestBadValuesNameTheOptionAndTheCause(t *testing.T) {
	for _, c := range []struct {
		option string
		value  any
		cause  string
	}{
		{"job-kinds", "mxjob", `"mxjob" is unknown`},
		{"job-kinds", " ,", "empty"},
		{"training-operator-image", "", "empty"},
		{"training-operator-image", "user:secret@host/image", "not an image"},
		{"mpi-kubectl-image", "a --flag", "not an image"},
		{"replicas", 51, "from 1 to 50"},
		{"kube-api-qps", -1, "whole number"},
		{"memory-request", "512m", "not between 1Mi"},
		{"memory-request", "1GB", "not a quantity"},
		{"memory-request", "1e999999999", "not a quantity"},
		{"memory-limit", "64Mi", "below the request of 128Mi"},
		{"cpu-limit", "1,5", "not a quantity"},
		{"node-selector", "disk", "not a label"},
		{"node-selector", "a=1,a=2", "two values"},
		{"watch-namespace", "a,b", "not a namespace"},
		{"gang-scheduler", "$(MY_POD_NAME)", "not a Kubernetes name"},
		{"trainer-runtimes", "other", "unknown"},
		{"trainer-runtime-registry", "https://mirror.example", "not a host"},
		{"tolerations", "gpu", "not a taint"},
		{"tolerations", "gpu=true:Never", `effect "Never"`},
		{"log-level", "-1", "not a level"},
		{"log-level", "11", "not a level"},
		{"node-selector", "a: [b]", "no plain value"},
		{"image-pull-secrets", "- {name: a, namespace: b}", "not a list of names"},
		{"webhook-tls-secret", "training-operator-webhook-cert", "the charm writes itself"},
		{"webhook-tls-secret", "training-operator-trainer-webhook-cert", "the charm writes itself"},
		{"webhook-tls-secret", "training-operator-charm-state", "the charm writes itself"},
		{"labels", "app.kubernetes.io/name=x", "reserved"},
		{"labels", "model.juju.is/name=x", "reserved"},
		{"labels", "charm.training-operator/model=x", "reserved"},
		{"deployment-patch", "spec: {replicas: 2}", `"spec" is not a component`},
		{"deployment-patch", "all: [a]", "is not a map"},
		{"deployment-patch", "all: {}\n---\nall: {}", "given twice"},
		{"tolerations", "[{key: a, key: b}]", "given once"},
		{"tolerations", "[{key: a, efect: NoSchedule}]", `"efect" is unknown`},
		{"tolerations", "[{key: a}, {}]", "item 2, an empty key"},
		{"tolerations", "[{key: a, operator: Exists, value: b}]", "takes no value"},
		{"tolerations", "[{key: a, tolerationSeconds: 5}]", "needs effect NoExecute"},
		{"tolerations", "[", "yaml:"},
		{"runtime-patch", "all: {spec: {resources: {limits: {cpu: '1e-999999999'}}}}", "exponent beyond 99"},
		{"deployment-patch", "all: {a: &a '9E+999999999', emptyDir: {sizeLimit: *a}}", "exponent beyond 99"},
		{"runtime-patch", "all: {args: [&a " + strings.Repeat("x", 30000) + strings.Repeat(", *a", 1000) + "]}", "over 1 MiB"},
		{"queues", "q: &q {<<: *q}", "over 1 MiB"},
		{"tolerations", "[&a [" + strings.Repeat("a,", 1000) + "], &b [" + strings.Repeat("*a,", 1000) + "], *b]", "over 1 MiB"},
		{"tolerations", strings.Repeat(" ", 64<<10+1), "over 64 KiB"},
	} {
		_, err := configtest.Parse(t, configtest.Options{c.option: c.value})
		require.ErrorContains(t, err, "invalid "+c.option+": ", c.value)
		require.ErrorContains(t, err, c.cause)
		require.NotContains(t, err.Error(), "secret@")
	}
}

func TestEveryOptionIsRead(t *testing.T) {
	defaults, err := configtest.Defaults()
	require.NoError(t, err)
	for name := range defaults {
		_, err := configtest.Parse(t, configtest.Options{name: json.RawMessage("[]")})
		require.ErrorContains(t, err, "invalid "+name+": ")
	}
}

func TestValuesAsOtherToolsSpellThem(t *testing.T) {
	for option, spellings := range map[string][]string{
		"node-selector":      {"kubernetes.io/os=linux", "kubernetes.io/os: linux", "kubernetes.io/os==linux", `{"kubernetes.io/os":"linux"}`, "nodeSelector:\n  kubernetes.io/os: linux\n", `"kubernetes.io/os=linux"`},
		"labels":             {"team=1.10", "team: 1.10", "labels: {team: '1.10'}", "```yaml\nteam: 1.10\n```"},
		"image-pull-secrets": {"a,b", "[b, a]", "- name: a\n- name: b", "{a,b}", "imagePullSecrets:\n  - name: b\n  - name: a", `["a","b"]`},
		"log-level":          {"2", "-v=2", "--v=2", "--zap-log-level=2", "'2'"},
		"tolerations":        {"dedicated=infra:NoSchedule", "- dedicated=infra:noschedule", "```yaml\n- {key: dedicated, operator: Equal, value: infra, effect: NoSchedule}\n```\n"},
		"trainer-runtimes":   {"torch-distributed,torchtune-llama3.2-1b", "torchDistributed torchtune_llama3_2_1b", "[torch_distributed, torchtune-llama3.2-1B]"},
		"job-kinds":          {"pytorchjob,trainjob", "pytorchjobs.kubeflow.org trainjobs", "- TrainJob\n- PyTorchJob", "--enable-scheme=pytorchjob,trainjob"},
	} {
		var want config.Config
		for i, spelling := range spellings {
			got, err := configtest.Parse(t, configtest.Options{option: spelling})
			require.NoError(t, err, spelling)
			if got.Raw = nil; i == 0 {
				want = got
			}
			require.Equal(t, want, got, spelling)
		}
	}
	for _, option := range []string{"node-selector", "labels", "image-pull-secrets", "tolerations", "trainer-runtimes", "deployment-patch"} {
		for _, nothing := range []string{"{}", "null", `""`, "# none\n"} {
			c, err := configtest.Parse(t, configtest.Options{"trainer-runtimes": "", option: nothing})
			if option == "tolerations" && nothing == "{}" {
				require.Error(t, err, "an empty toleration is not the same as none")
				continue
			}
			require.NoError(t, err, option, nothing)
			require.Zero(t, len(c.NodeSelector)+len(c.Labels)+len(c.ImagePullSecrets)+len(c.Tolerations)+len(c.Runtimes)+len(c.DeploymentPatches))
		}
	}
}

func TestAPatchKeepsTextAsText(t *testing.T) {
	c, err := configtest.Parse(t, configtest.Options{"deployment-patch": "all: {metadata: {annotations: {a: 1.10, b: true, c: null}}, spec: {minReadySeconds: 3}}"})
	require.NoError(t, err)
	require.JSONEq(t, `{"metadata": {"annotations": {"a": "1.10", "b": "true", "c": null}}, "spec": {"minReadySeconds": 3}}`, string(c.DeploymentPatches["all"]))
}

func TestEveryBadOptionIsNamedAndTheRestAreKept(t *testing.T) {
	c, err := configtest.Parse(t, configtest.Options{"log-level": "loud", "replicas": 0, "memory-limit": "lots", "watcher": false})
	var all config.Errors
	require.ErrorAs(t, err, &all)
	require.Len(t, all, 3)
	require.False(t, c.Watcher)
}
