package operate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/pki"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/sandbox"
	"example.com/training-operator/tests/standin"
)

// The links before the pods are in tests/integration.
func diagnose(t *testing.T, w *harness.World) {
	w.Load(sandbox.ImageRock)
	w.Set("training-operator-image=" + sandbox.ImageRock)
	var healthy standin.ActionResult
	require.Empty(t, w.Writes(func() { healthy = w.Run("diagnose", nil) }))
	require.Equal(t, "ok", healthy.Get("checks.admission"))
	require.Len(t, healthy.Logs, len(healthy.Results["checks"].(map[string]any)))

	operator := w.Operator()
	k := func(args ...string) func() { return func() { w.K(args...) } }
	reconcile := func() { w.Run("reconcile", nil) }
	restart := func() { w.Run("restart", nil) }
	restartUnderTraffic := func() {
		old := operator.Pod()
		var result standin.ActionResult
		require.Empty(t, w.UnderTraffic("pytorchjob", func() { result = w.Run("restart", nil) }).Failed)
		require.NotContains(t, result.Get("pods"), old.Name)
		require.Equal(t, operator.Pod().Name+", "+w.Manager().Pod().Name, result.Get("pods"))
		w.Quiet()
	}
	for _, c := range []struct {
		link, says     string
		damage, repair func()
	}{
		{"pods", "no ready pod", func() {
			w.K("scale", "deployment", harness.AppName, "--replicas=0")
			w.Until("the pod is going", func() error { return harness.Want(len(operator.Pods()) == 0) })
			w.K("rollout", "status", "deployment", harness.AppName)
		}, reconcile},
		{"endpoints", "was edited (spec.selector)", k("patch", "service", "training-operator-workload", "-p", `{"spec": {"selector": {"a": "b"}}}`), reconcile},
		// The kubelet takes up to a minute to hand a changed Secret to a running pod.
		{"served-certificate", "does not trust", func() {
			ca := harness.Must(pki.NewAuthority("training-operator-ca", time.Now()))
			chain := harness.Must(ca.Issue(time.Now(), operator.DNSName()))
			operator.EditSecret(func(data map[string][]byte) {
				data["ca.crt"], data["ca.key"], data["tls.crt"], data["tls.key"] = chain.CA, ca.Key(), chain.Cert, chain.Key
			})
			w.Until("cert-controller has copied the CA", func() error {
				return harness.Want(string(operator.Webhooks()[0].ClientConfig.CABundle) == string(chain.CA))
			})
		}, restart},
		{"pebble", "second:inactive", func() {
			operator.Exec("sh", "-c", `echo 'services: {second: {override: replace, command: sleep 9}}' > $PEBBLE/l && pebble add extra $PEBBLE/l`)
		}, restartUnderTraffic},
		{"admission", "broken.example.test has no endpoints", func() {
			w.Put(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: broken}, webhooks: [{
				name: broken.example.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: absent, namespace: default}},
				rules: [{apiGroups: [kubeflow.org], apiVersions: [v1], resources: [jaxjobs], operations: [CREATE]}]}]}`)
			w.Until("the webhook is called", func() error { return harness.Want(w.Submit("jaxjob") != nil) })
			w.Hook()
			w.Status("waiting", "broken.example.test has no endpoints")
		}, func() {
			w.K("delete", "validatingwebhookconfiguration", "broken")
			w.Hook()
			w.Active()
		}},
		{"integrations", "does not exist", func() { w.Set("webhook-tls-secret=absent") }, func() { w.Reset("webhook-tls-secret") }},
	} {
		t.Run(c.link, func(t *testing.T) {
			c.damage()
			defer c.repair()
			result := w.In(t).TryRun("diagnose", nil)
			require.Equal(t, c.link, result.Get("broken"), result.Failure)
			require.Contains(t, result.Failure, c.says)
		})
	}
	w.Run("diagnose", nil)
}
