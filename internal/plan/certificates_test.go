package plan_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pki"
)

const day = 24 * time.Hour

var (
	newBundle = []string{"updated Secret webhook-cert", "updated ValidatingWebhookConfiguration " + webhooks.Name}
)

func (c *cluster) store() pki.Store { return decode[corev1.Secret](c.t, c.objects[secret]).Data }

func TestARotationThatIsCutOffAtItsFirstWriteIsFinished(t *testing.T) {
	c := installed(t, nil)
	old := pki.Parse(c.store().Bundle())[0]
	c.desired.Retire = []string{pki.Fingerprint(old)}
	cut := c.plan()
	cut.Steps = cut.Steps[:1]
	c.take(cut)
	require.Len(t, pki.Parse(c.store().Bundle()), 1)

	c.desired.Retire = nil
	c.settle()
	require.NotContains(t, pki.Parse(c.store().Bundle()), old)
}

func TestEachStepOfARotation(t *testing.T) {
	c := installed(t, nil)
	old, oldPod := pki.Parse(c.store().Bundle())[0], c.running["operator"].Pods[0]
	c.desired.Retire = []string{pki.Fingerprint(old)}

	announce := c.plan()
	require.Equal(t, append([]string{"updated Secret charm-state"}, newBundle...), steps(announce))
	c.take(announce)
	require.Len(t, pki.Parse(c.store().Bundle()), 2)
	require.NoError(t, c.store().Own().Leaf().CheckSignatureFrom(old))

	// Any later hook goes on, without being asked.
	c.desired.Retire = nil
	sign := c.plan()
	require.Equal(t, append(newBundle, "updated Deployment training-operator"), steps(sign))
	require.Len(t, sign.Steps[2].Needs, 2)
	c.take(sign)
	require.Error(t, c.store().Own().Leaf().CheckSignatureFrom(old))

	w := c.running["operator"]
	oldPod.DeletionTimestamp = &metav1.Time{}
	w.Running, w.Draining = append(w.Running, oldPod), map[string]time.Time{oldPod.Name: c.now}
	forget := c.plan()
	require.Equal(t, []string{"updated Secret charm-state"}, steps(forget))
	c.take(forget)
	require.Empty(t, steps(c.plan()))
	require.Equal(t, found{condition.RollingOut}, reasons(c.plan().Waiting))

	c.pass(2 * time.Second)
	stamp := c.plan()
	require.Equal(t, newBundle, steps(stamp))
	c.take(stamp)
	require.Contains(t, string(c.store().Bundle()), "# rollout "+oldPod.Name)
	require.Len(t, pki.Parse(c.store().Bundle()), 2, "the old pod still answers")

	w.Running, w.Draining = w.Pods, nil
	c.take(c.plan())
	require.Len(t, pki.Parse(c.store().Bundle()), 1)
}

func TestAFirstCAIsStoredBeforeItIsAnnounced(t *testing.T) {
	first := steps(newCluster(t, components.Builtin(), options{"job-kinds": "trainjob"}).plan())
	stored := slices.Index(first, "created Secret trainer-webhook-cert")
	require.Positive(t, stored, first)
	require.Greater(t, slices.Index(first, "created ValidatingWebhookConfiguration validator.trainer.kubeflow.org"), stored, first)
}

func TestConnectionsLeaveEachOldPodInTurn(t *testing.T) {
	c := installed(t, options{"replicas": 2})
	w := c.running["operator"]
	w.Deployment.Status.UpdatedReplicas = 1
	w.Draining = map[string]time.Time{"first": c.now}
	require.Empty(t, steps(c.plan()), "the Service may still lead to it")

	c.pass(2 * time.Second)
	w.Draining["second"] = c.now
	c.take(c.plan())
	require.Equal(t, "first", pki.BundleComment(c.store().Bundle()), "the rollout is not over")
	c.pass(2 * time.Second)
	c.take(c.plan())
	require.Equal(t, "first second", pki.BundleComment(c.store().Bundle()))

	// A later hook sees the last pod for the first time.
	w.Deployment.Status.UpdatedReplicas, w.Draining = 2, map[string]time.Time{"second": c.now}
	require.Empty(t, steps(c.plan()))
	require.Empty(t, c.plan().Waiting)

	w.Running, w.Draining = nil, map[string]time.Time{"only": c.now.Add(-time.Minute)}
	require.NotContains(t, steps(c.plan()), newBundle[0], "no other pod could take the connections")
}

// issue returns a year's certificate from an outside CA.
func issue(c *cluster) pki.Chain {
	ca, err := pki.NewAuthority("company", c.now)
	require.NoError(c.t, err)
	chain, err := ca.Issue(c.now, operator.CertificateNames().DNS)
	require.NoError(c.t, err)
	return chain
}

func offer(c *cluster, chain pki.Chain) {
	data, err := json.Marshal(map[string][]byte{"tls.crt": chain.Cert, "tls.key": chain.Key, "ca.crt": chain.CA})
	require.NoError(c.t, err)
	c.add(app.Ref(kube.Secret, "mine"), "cert-manager", "data: "+string(data))
	c.set(options{"webhook-tls-secret": "mine"})
}

func TestCertificates(t *testing.T) {
	ask := func(c *cluster) { c.desired.Relations.HasIssuer = true; c.settle() }
	newLeaves := []string{"updated Secret webhook-cert", "updated Secret manager-webhook-cert", "updated Deployment training-operator", "updated Deployment manager"}
	play(t, []scenario{
		{name: "one with 121 days left stays", change: func(c *cluster) { c.age = 243 * day }},
		{name: "one with 119 is renewed", change: func(c *cluster) { c.age = 246 * day }, steps: newLeaves},
		{
			name: "while an option is bad too", change: func(c *cluster) { c.age = 246 * day; c.set(options{"log-level": "loud"}) },
			steps: newLeaves, found: found{condition.InvalidOption},
		},
		{
			name: "and so is one from outside",
			change: func(c *cluster) {
				offer(c, issue(c))
				c.settle()
				c.set(options{"log-level": "loud"})
				next := issue(c)
				offer(c, next)
				c.settle()
				require.Equal(c.t, next.Cert, c.store().Outside().Cert)
			},
			found: found{condition.InvalidOption},
		},
		{
			name: "an outside one near its end", change: func(c *cluster) { offer(c, issue(c)); c.age = 340 * day; c.settle() },
			found: found{condition.CertificateExpiring}, says: "expires on 2031-01-01",
		},
		{
			name: "an outside one that has expired", change: func(c *cluster) { offer(c, issue(c)); c.age = 400 * day; c.settle() },
			found: found{condition.CertificateUnusable}, says: "expired",
		},
		{name: "a missing Secret", change: func(c *cluster) { c.set(options{"webhook-tls-secret": "mine"}); c.settle() }, found: found{condition.TLSSecretMissing}},
		{name: "a provider that has not answered", change: ask, found: found{condition.CertificatePending}},
		{name: "two sources", change: func(c *cluster) { ask(c); offer(c, issue(c)) }, found: found{condition.TwoCertificateSources, condition.CertificatePending}},
		{
			name: "a provider that refuses",
			change: func(c *cluster) {
				ask(c)
				c.desired.Relations.Issued = []pki.Issued{{CSR: c.store().Request(), Refusal: "domain not allowed"}}
			},
			found: found{condition.CertificateRefused}, says: "domain not allowed",
		},
		{
			name: "a provider that revokes",
			change: func(c *cluster) {
				chain := issue(c)
				offer(c, chain)
				c.settle()
				c.set(options{"webhook-tls-secret": ""})
				c.desired.Relations.Issued = []pki.Issued{{Cert: chain.Cert, Revoked: true}}
				ask(c)
				require.Nil(c.t, c.store().Outside().Leaf(), "it is no longer served")
			},
			found: found{condition.CertificateRevoked},
		},
	})
}
