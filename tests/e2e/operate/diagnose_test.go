package operate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"training-operator/internal/pki"
	"training-operator/tests/harness"
	"training-operator/tests/sandbox"
	"training-operator/tests/standin"
)

func TestDiagnose(t *testing.T) {
	w := harness.NewSlim(t)
	w.Load(sandbox.ImageRock)
	w.Deploy(harness.AppName, "training-operator-image="+sandbox.ImageRock, "protect-crds=false")
	var healthy standin.ActionResult
	require.Empty(t, w.Writes(func() { healthy = w.Run("diagnose", nil) }))
	require.Equal(t, "ok", healthy.Get("checks.admission"))
	require.Len(t, healthy.Logs, len(healthy.Results["checks"].(map[string]any)))

	operator := w.Operator()
	k := func(args ...string) func() { return func() { w.K(args...) } }
	reconcile := func() { w.Run("reconcile", nil) }
	restart := func() { w.Run("restart", nil) }
	for _, c := range []struct {
		link, says     string
		damage, repair func()
	}{
		{"options", "invalid log-level", func() { w.Set("log-level=loud") }, func() { w.Reset("log-level") }},
		{"rights", "juju trust", func() { require.NoError(t, w.App.SetRights(w.Ctx, false)) }, func() { require.NoError(t, w.App.SetRights(w.Ctx, true)) }},
		{"cluster", "PodGroup", func() { w.Set("gang-scheduler=volcano") }, func() { w.Reset("gang-scheduler") }},
		{"operator-rights", "ClusterRoleBinding training-operator is missing; run the reconcile action", k("delete", "clusterrolebinding", harness.AppName), reconcile},
		{"crds", "tfjobs.kubeflow.org is missing", k("delete", "crd", "tfjobs.kubeflow.org"), reconcile},
		{"secret", "training-operator-webhook-cert is missing", k("delete", "secret", "training-operator-webhook-cert"), reconcile},
		{"ca-bundle", harness.V1Webhooks + " is missing", k("delete", "validatingwebhookconfiguration", harness.V1Webhooks), reconcile},
		{"pods", "cannot pull image", func() { w.Set("training-operator-image=example.test/absent") }, func() { w.Set("training-operator-image=" + sandbox.ImageRock) }},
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
		}, restart},
		{"admission", "broken.example.test has no endpoints", func() {
			w.Put(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: broken}, webhooks: [{
				name: broken.example.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: absent, namespace: default}},
				rules: [{apiGroups: [kubeflow.org], apiVersions: [v1], resources: [jaxjobs], operations: [CREATE]}]}]}`)
			w.Until("the webhook is called", func() error { return harness.Want(w.Submit("jaxjob") != nil) })
		}, k("delete", "validatingwebhookconfiguration", "broken")},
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
