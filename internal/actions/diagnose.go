package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/pebble"
	"training-operator/internal/pki"
	"training-operator/internal/reconcile"
	"training-operator/internal/workload"
)

const runReconcile = "run the reconcile action"

// A diagnosis walks the chain that a submitted job depends on.
type diagnosis struct {
	*reconcile.Session
	seen *reconcile.Observation
	// plan shows which objects have drifted.
	plan *reconcile.Plan
}

type link struct {
	name  string
	check func(context.Context) error
}

func diagnose(ctx context.Context, s *reconcile.Session, results juju.Results) error {
	_, err := runChecks(ctx, s, results)
	return err
}

// runChecks stops at the first broken link: those after it would only echo it.
func runChecks(ctx context.Context, s *reconcile.Session, results juju.Results) (*diagnosis, error) {
	d := &diagnosis{Session: s}
	var failure error
	for _, link := range []link{
		{"options", s.Prepare},
		{"rights", d.rights},
		{"cluster", d.cluster},
		{"operator-rights", d.intact(kube.ClusterRole, kube.ClusterRoleBinding, kube.Role, kube.RoleBinding, kube.ServiceAccount)},
		{"crds", d.intact(kube.CRD)},
		{"secret", d.each(d.secret)},
		{"ca-bundle", d.each(d.bundle)},
		{"pods", d.each(d.pods)},
		{"endpoints", d.each(d.endpoints)},
		{"served-certificate", d.eachPod(d.served)},
		{"pebble", d.eachPod(d.pebble)},
		{"admission", d.admission},
		{"integrations", d.integrations},
	} {
		key := "checks." + link.name
		if failure != nil {
			results[key] = "not checked"
			continue
		}
		s.Juju.Progress(ctx, "checking "+link.name)
		results[key] = "ok"
		if err := link.check(ctx); err != nil {
			results[key], results["broken"] = s.StatusOf(err).Message, link.name
			failure = fmt.Errorf("%s: %s", link.name, results[key])
		}
	}
	return d, failure
}

func (d *diagnosis) each(check func(context.Context, *reconcile.Live) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, live := range d.seen.Running() {
			if err := check(ctx, live); err != nil {
				return err
			}
		}
		return nil
	}
}

func (d *diagnosis) eachPod(check func(context.Context, *reconcile.Live, corev1.Pod) error) func(context.Context) error {
	return d.each(func(ctx context.Context, live *reconcile.Live) error {
		for _, pod := range live.ReadyPods() {
			if err := check(ctx, live, pod); err != nil {
				return err
			}
		}
		return nil
	})
}

// intact checks that no object of the kinds is missing or edited. One that is
// merely due for an update is no broken link.
func (d *diagnosis) intact(kinds ...kube.Kind) func(context.Context) error {
	return func(context.Context) error {
		for _, w := range d.plan.Writes {
			switch {
			case !slices.Contains(kinds, w.Ref.Kind):
			case w.Verb == kube.Created:
				return fmt.Errorf("%s is missing; %s", w.Ref, runReconcile)
			case w.Verb == kube.Mended:
				return fmt.Errorf("%s was edited (%s); %s", w.Ref, strings.Join(w.Fields, ", "), runReconcile)
			}
		}
		return nil
	}
}

func (d *diagnosis) rights(ctx context.Context) (err error) {
	d.seen, err = d.Observe(ctx)
	return err
}

// cluster covers what stops a reconcile outright, such as another owner.
func (d *diagnosis) cluster(ctx context.Context) (err error) {
	d.plan, err = d.Preview(ctx, d.seen)
	return err
}

func (d *diagnosis) secret(_ context.Context, live *reconcile.Live) error {
	if len(live.Store()) == 0 {
		return fmt.Errorf("the certificate Secret %s is missing or empty; %s", live.Secret, runReconcile)
	}
	names := live.CertificateNames()
	chain, _ := live.Served()
	if err := cmp.Or(live.Store().Check(names, d.Now()), chain.Check(names.DNS, d.Now())); err != nil {
		return fmt.Errorf("in Secret %s, %v; %s", live.Secret, err, runReconcile)
	}
	return nil
}

func (d *diagnosis) bundle(ctx context.Context, live *reconcile.Live) error {
	chain, _ := live.Served()
	if err := d.trusted(live, chain.Cert); err != nil {
		return fmt.Errorf("a caBundle of the %s does not trust its Secret: %v; %s", live.Title, err, runReconcile)
	}
	return d.intact(kube.ValidatingWebhooks, kube.MutatingWebhooks)(ctx)
}

func (d *diagnosis) trusted(live *reconcile.Live, certs []byte) error {
	for _, bundle := range live.Bundles() {
		if err := pki.Verify(pki.Parse(certs), bundle, live.CertificateNames().DNS, d.Now()); err != nil {
			return err
		}
	}
	return nil
}

func (d *diagnosis) pods(ctx context.Context, live *reconcile.Live) error {
	if live.Deployment != nil && !kube.RolledOut(live.Deployment) {
		rollout, err := d.Kube.Rollout(ctx, live.Deployment, live.Pods)
		if err != nil {
			return err
		}
		if fault := rollout.Fault(); fault != nil {
			return d.Explain(live, fault)
		}
		return fmt.Errorf("the %s has %d ready pods and is not rolled out; wait, or see: kubectl -n %s describe deployment %s",
			live.Title, len(live.ReadyPods()), live.Model, live.Base)
	}
	if len(live.ReadyPods()) == 0 {
		return fmt.Errorf("the %s has no ready pod; %s", live.Title, runReconcile)
	}
	return d.intact(kube.ConfigMap)(ctx)
}

func (d *diagnosis) endpoints(ctx context.Context, live *reconcile.Live) error {
	if err := d.intact(kube.Service)(ctx); err != nil {
		return err
	}
	found, err := kube.List[discoveryv1.EndpointSliceList](ctx, d.Kube, kube.EndpointSlice, live.Model, discoveryv1.LabelServiceName+"="+live.Service)
	for _, slice := range found.Items {
		if slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready }) {
			return nil
		}
	}
	return cmp.Or(err, fmt.Errorf("the Service %s has no ready endpoint although a pod is ready; check kube-controller-manager", live.Service))
}

func (d *diagnosis) served(ctx context.Context, live *reconcile.Live, pod corev1.Pod) error {
	certs, err := servedBy(ctx, d.Session, pod)
	if err != nil {
		return err
	}
	if err := d.trusted(live, pki.Encode(certs...)); err != nil {
		return fmt.Errorf("pod %s serves a certificate that the caBundle does not trust: %v; run the restart action", pod.Name, err)
	}
	return nil
}

func (d *diagnosis) pebble(ctx context.Context, live *reconcile.Live, pod corev1.Pod) error {
	if live.LaunchOf(pod) == workload.Direct {
		return nil
	}
	err := d.WithPebble(ctx, live, pod, func(client *pebble.Client) error {
		states, err := client.Services()
		if err == nil && (len(states) != 1 || states[pebble.Name] != "active") {
			err = fmt.Errorf("its services are %v, where only %s should be, and active", states, pebble.Name)
		}
		return err
	})
	if err != nil && !errors.Is(err, pebble.ErrTooOld) {
		return fmt.Errorf("in the Pebble of pod %s, %v; run the restart action", pod.Name, err)
	}
	return nil
}

func (d *diagnosis) admission(ctx context.Context) error {
	for _, live := range d.seen.Components {
		for _, kind := range live.EnabledKinds(d.Config) {
			if err := d.Probe(ctx, live, kind); err != nil {
				message := strings.Replace(d.StatusOf(err).Message, "run the diagnose action", "check kube-proxy, and the path from the API server to the pods", 1)
				return errors.New(message)
			}
		}
	}
	return nil
}

// integrations covers what keeps the charm from being active while jobs are admitted.
func (d *diagnosis) integrations(context.Context) error {
	if status := d.plan.Status(); status.State != juju.Active {
		return errors.New(status.Message)
	}
	return nil
}
