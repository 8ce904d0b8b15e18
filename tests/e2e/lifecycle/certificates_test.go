package lifecycle_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/pki"
	"example.com/training-operator/tests/harness"
	"example.com/training-operator/tests/standin"
)

const day = 24 * time.Hour

// TestCertificates shares one deployment, and one job that must survive it all.
func TestCertificates(t *testing.T) {
	w := harness.DeployedSlim(t)
	job := w.StartJob("pytorchjob")
	w.Part("rotations fail no submission", testRotations)
	w.Part("ordinary hooks renew", testRenewal)
	w.Part("broken ones are repaired", testBrokenCertificates)
	w.Part("the next leader finishes a rotation that was cut off", testCutOffRotation)
	job.Intact()
}

func testRotations(t *testing.T, w *harness.World) {
	operator := w.Operator()
	traffic := w.UnderTraffic("pytorchjob", func() {
		for _, newCA := range []bool{false, true} {
			served, ca := operator.Served(), pki.Parse(operator.Secret().Data["ca.crt"])[0]
			result := w.Run("rotate-certificates", harness.Params{"ca": newCA})

			require.NotEqual(t, pki.Fingerprint(served), result.Get("operator.serving.sha256"))
			require.Equal(t, pki.Fingerprint(operator.Served()), result.Get("operator.serving.sha256"))
			bundle := pki.Parse(operator.Webhooks()[0].ClientConfig.CABundle)
			require.Len(t, bundle, 1)
			require.Equal(t, newCA, !bundle[0].Equal(ca))
		}
	})
	require.Empty(t, traffic.Failed)
	w.Active()
	w.Quiet()
}

// issuedAgo fills the Secret as a charm whose clock was that far back would have.
func issuedAgo(name string, ca, serving time.Duration) func(map[string][]byte) {
	return func(data map[string][]byte) {
		authority := harness.Must(pki.NewAuthority("training-operator-ca", time.Now().Add(-ca)))
		chain := harness.Must(authority.Issue(time.Now().Add(-serving), name))
		data["ca.crt"], data["ca.key"], data["tls.crt"], data["tls.key"] = chain.CA, authority.Key(), chain.Cert, chain.Key
	}
}

func testRenewal(t *testing.T, w *harness.World) {
	operator := w.Operator()
	for _, c := range []struct {
		name        string
		ca, serving time.Duration
	}{
		{"serving certificate", 300 * day, (365-120)*day - 20*time.Minute},
		{"CA", (3650-120)*day - 20*time.Minute, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := w.In(t)
			operator.EditSecret(issuedAgo(operator.DNSName(), c.ca, c.serving))
			aged := pki.Parse(operator.Secret().Data["tls.crt"])[0]
			w.Hook()
			require.True(t, aged.Equal(operator.Served()), "it has 120 days and 20 minutes left")
			w.Drained()

			var status standin.Status
			traffic := w.UnderTraffic("pytorchjob", func() { status = w.HookAt(time.Now().Add(40 * time.Minute)) })
			require.Equal(t, "active", status.State, status.Message)
			require.Empty(t, traffic.Failed)
			require.False(t, aged.Equal(operator.Served()), "40 minutes later, it is due")
			w.Quiet()
		})
	}
}

func testBrokenCertificates(t *testing.T, w *harness.World) {
	operator := w.Operator()
	name := operator.DNSName()
	edit := func(edit func(map[string][]byte)) func() { return func() { operator.EditSecret(edit) } }

	t.Run("deleted, with no submission lost", func(t *testing.T) {
		w := w.In(t)
		w.K("delete", "secret", operator.Secret().Name)
		require.Empty(t, w.UnderTraffic("pytorchjob", func() { w.Hook() }).Failed)
		w.Active()
		operator.Served()
	})
	// cert-controller would get to most of these first, so it loses its right to.
	for _, c := range []struct {
		name   string
		damage func()
	}{
		{"emptied", edit(func(data map[string][]byte) { clear(data) })},
		{"garbled", edit(func(data map[string][]byte) { data["tls.key"], data["ca.crt"] = []byte("\x00?"), data["ca.crt"][:200] })},
		{"expired", edit(issuedAgo(name, 400*day, 400*day))},
		{"wrongly named", edit(issuedAgo("other.svc", 0, 0))},
		{"wrong caBundle", func() {
			w.K("patch", "validatingwebhookconfiguration", harness.V1Webhooks, "--type=json", "-p", `[{"op": "replace", "path": "/webhooks/2/clientConfig/caBundle", "value": "bm8="}]`)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := w.In(t)
			w.K("delete", "rolebinding", "training-operator-workload")
			w.K("delete", "clusterrolebinding", "training-operator")
			c.damage()
			w.Hook()
			w.Active()
			operator.Served()
			require.Len(t, pki.Parse(operator.Webhooks()[2].ClientConfig.CABundle), 1)
		})
	}
	t.Run("emptied, with cert-controller at work", func(t *testing.T) {
		w := w.In(t)
		operator.EditSecret(func(data map[string][]byte) { clear(data) })
		w.Hook()
		w.Active()
		operator.Served()
	})
}

func testCutOffRotation(t *testing.T, w *harness.World) {
	w.Drained()
	w.OK(w.App.ScaleTo(w.Ctx, 2))
	operator := w.Operator()
	// The charm logs each write as soon as it is made.
	updatedSecret := "updated Secret " + w.Model.Name + "/" + harness.AppName
	for i, step := range []struct {
		write string
		cas   int
	}{{updatedSecret + "-charm-state", 1}, {updatedSecret + "-webhook-cert", 2}, {"updated Deployment", 2}} {
		old := pki.Parse(operator.Secret().Data["ca.crt"])[0]
		leader := w.App.Leader()
		traffic := w.UnderTraffic("pytorchjob", func() {
			w.KillAtLog(leader, step.write)
			result := harness.Must(leader.RunAction(w.Ctx, "rotate-certificates", harness.Params{"ca": true}))
			require.Equal(t, 137, result.ExitCode)
			require.Len(t, pki.Parse(operator.Secret().Data["ca.crt"]), step.cas)
			w.App.OnToolCall(nil)
			w.OK(w.App.SetLeader(w.Ctx, w.App.Unit((i+1)%2)))
		})
		w.Active()
		require.Empty(t, traffic.Failed)
		require.Error(t, operator.Served().CheckSignatureFrom(old))
		require.Len(t, pki.Parse(operator.Secret().Data["ca.crt"]), 1)
	}
}
