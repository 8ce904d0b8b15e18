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

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/engine"
	"example.com/training-operator/internal/hook"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/internal/plan"
	"example.com/training-operator/internal/runs/suspects"
	"example.com/training-operator/internal/version"
)

const runReconcile = "run the reconcile action"

// A diagnosis walks the chain that a submitted job depends on.
type diagnosis struct {
	// Checks has each link's outcome, and Broken names the first that failed.
	Checks  map[string]string `result:"checks"`
	Broken  string            `result:"broken,omitempty"`
	Version string            `result:"version,omitempty"`
	// OutsideQueues has, by namespace, the GPUs of running jobs that no quota counts.
	OutsideQueues map[string]int64 `result:"gpus-outside-queues,yaml,omitempty"`
	// EditedJobs are the running ones that release 0.1.0 packed, and that Kueue 0.20 would stop.
	EditedJobs []string           `result:"jobs-packed-by-old-release,yaml,omitempty"`
	Suspects   []suspects.Suspect `result:"suspect-nodes,omitempty"`

	*hook.Session `result:"-"`
	engine        *engine.Engine
	view          *engine.View
	// stranded is nil until strandedJobs has paged through the jobs.
	stranded []string
}

type link struct {
	name  string
	check func(context.Context) error
	// chained links depend on those before them, and would only repeat the failure of a broken one.
	chained bool
}

// diagnose returns an error that names every broken link.
func diagnose(ctx context.Context, s *hook.Session) (*diagnosis, error) { return diagnoseBut(ctx, s) }

// nodesLink is no matter of the installation.
const nodesLink = "nodes"

func diagnoseBut(ctx context.Context, s *hook.Session, skipped ...string) (*diagnosis, error) {
	d := &diagnosis{Session: s, Version: version.String(), Checks: map[string]string{}}
	var failures []string
	chainBroken := false
	for i, link := range []link{
		{"options", d.options, false},
		{"rights", d.rights, true},
		{"cluster", d.cluster, false},
		{"operator-rights", d.intact(kube.ClusterRole, kube.ClusterRoleBinding, kube.Role, kube.RoleBinding, kube.ServiceAccount), true},
		{"crds", d.intact(kube.CRD), true},
		{"secret", d.each(d.secret), true},
		{"ca-bundle", d.each(d.bundle), true},
		{"pods", d.each(d.pods), true},
		{"endpoints", d.each(d.endpoints), true},
		{"served-certificate", d.eachPod(d.served), true},
		{"pebble", d.eachPod(d.pebble), true},
		{"admission", d.admission, true},
		{"leader", d.each(d.leader), true},
		{"manager", d.manager, true},
		{"jobs", d.jobs, false},
		{"queues", d.queues, false},
		{"integrations", d.integrations, false},
		{nodesLink, d.nodes, false},
	} {
		if slices.Contains(skipped, link.name) {
			continue
		}
		if link.chained && chainBroken || i > 1 && (d.view == nil || !d.view.Accepted) {
			d.Checks[link.name] = "not checked"
			continue
		}
		s.Juju.Progress(ctx, "checking "+link.name)
		d.Checks[link.name] = "ok"
		if err := link.check(ctx); err != nil {
			d.Checks[link.name], d.Broken = s.Status().OfError(err).Message, cmp.Or(d.Broken, link.name)
			failures, chainBroken = append(failures, link.name+": "+d.Checks[link.name]), chainBroken || link.chained
		}
	}
	if len(failures) > 0 {
		return d, errors.New(strings.Join(failures, "; "))
	}
	return d, nil
}

// failure words those of the conditions that keep the charm from being active.
func (d *diagnosis) failure(conditions []condition.Condition, areas ...condition.Area) error {
	found := d.Status().Of(slices.DeleteFunc(slices.Clone(conditions), func(c condition.Condition) bool {
		return c.Reason == condition.InvalidOption || !slices.Contains(areas, c.Reason.Area)
	})...)
	if found.State == juju.Active {
		return nil
	}
	return errors.New(found.Message)
}

func (d *diagnosis) options(context.Context) error { return d.Invalid }

func (d *diagnosis) each(check func(context.Context, *plan.Component) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, c := range d.view.Running() {
			// The cluster link has said why.
			if !c.Planned && c.Deployment == nil {
				continue
			}
			if err := check(ctx, c); err != nil {
				return err
			}
		}
		return nil
	}
}

func (d *diagnosis) eachPod(check func(context.Context, *plan.Component, corev1.Pod) error) func(context.Context) error {
	return d.each(func(ctx context.Context, c *plan.Component) error {
		for _, pod := range c.ReadyPods() {
			if err := check(ctx, c, pod); err != nil {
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
		for _, w := range d.view.Steps {
			switch {
			case w.Op != plan.Apply || !slices.Contains(kinds, w.Ref.Kind):
			case w.Verb == kube.Created:
				return fmt.Errorf("%s is missing; %s", w.Ref, runReconcile)
			case w.Verb == kube.Repaired:
				return fmt.Errorf("%s was edited (%s); %s", w.Ref, strings.Join(w.Fields, ", "), runReconcile)
			}
		}
		return nil
	}
}

func (d *diagnosis) rights(ctx context.Context) (err error) {
	if d.engine, err = d.Engine(ctx); err == nil {
		d.view, err = d.engine.Preview(ctx)
	}
	return err
}

// cluster covers what keeps a component or an option from taking effect, such as another owner.
func (d *diagnosis) cluster(context.Context) error {
	return d.failure(d.view.Conditions, condition.Options, condition.Cluster)
}

func (d *diagnosis) secret(_ context.Context, c *plan.Component) error {
	if len(c.Store) == 0 {
		return fmt.Errorf("the certificate Secret %s is missing or empty; %s", c.Secret, runReconcile)
	}
	names := c.CertificateNames()
	chain, _ := c.Served()
	if err := cmp.Or(c.Store.Check(names, d.Now()), chain.Check(names.DNS, d.Now())); err != nil {
		return fmt.Errorf("in Secret %s, %v; %s", c.Secret, err, runReconcile)
	}
	return nil
}

func (d *diagnosis) bundle(ctx context.Context, c *plan.Component) error {
	chain, _ := c.Served()
	if err := d.trusted(c, chain.Cert); err != nil {
		return fmt.Errorf("a caBundle of the %s does not trust its Secret: %v; %s", c.Title, err, runReconcile)
	}
	return d.intact(kube.ValidatingWebhooks, kube.MutatingWebhooks)(ctx)
}

func (d *diagnosis) trusted(c *plan.Component, certs []byte) error {
	for _, bundle := range d.view.Snapshot.Bundles(c.Instance) {
		if err := pki.Verify(pki.Parse(certs), bundle, c.CertificateNames().DNS, d.Now()); err != nil {
			return err
		}
	}
	return nil
}

func (d *diagnosis) pods(ctx context.Context, c *plan.Component) error {
	own := slices.DeleteFunc(slices.Concat(d.view.Conditions, d.view.Waiting), func(found condition.Condition) bool {
		return found.Component.Component != c.Component || !slices.Contains([]condition.Reason{condition.PodFault, condition.AwaitingPod, condition.Unresponsive}, found.Reason)
	})
	if err := d.failure(own, condition.Controller); err != nil {
		return err
	}
	if c.Deployment != nil && !kube.RolledOut(c.Deployment) {
		return fmt.Errorf("the %s has %d ready pods and is not rolled out; wait, or see: kubectl -n %s describe deployment %s",
			c.Title, len(c.ReadyPods()), c.Model, c.Base)
	}
	if len(c.ReadyPods()) == 0 {
		return fmt.Errorf("the %s has no ready pod; %s", c.Title, runReconcile)
	}
	return d.intact(kube.ConfigMap)(ctx)
}

func (d *diagnosis) endpoints(ctx context.Context, c *plan.Component) error {
	if err := d.intact(kube.Service)(ctx); err != nil || c.Ports.Webhook == 0 {
		return err
	}
	found, err := kube.List[discoveryv1.EndpointSliceList](ctx, d.Kube, kube.EndpointSlice, c.Model, discoveryv1.LabelServiceName+"="+c.Service)
	for _, slice := range found.Items {
		if slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready }) {
			return nil
		}
	}
	return cmp.Or(err, fmt.Errorf("the Service %s has no ready endpoint although a pod is ready; check kube-controller-manager", c.Service))
}

func (d *diagnosis) served(ctx context.Context, c *plan.Component, pod corev1.Pod) error {
	if c.Ports.Webhook == 0 {
		return nil
	}
	certs, err := servedBy(ctx, d.Session, pod)
	if err != nil {
		return err
	}
	if err := d.trusted(c, pki.Encode(certs...)); err != nil {
		return fmt.Errorf("pod %s serves a certificate that the caBundle does not trust: %v; run the restart action", pod.Name, err)
	}
	return nil
}

func (d *diagnosis) pebble(ctx context.Context, c *plan.Component, pod corev1.Pod) error {
	if c.LaunchOf(pod) == components.Direct {
		return nil
	}
	err := d.engine.WithPebble(ctx, c, pod, func(client *pebble.Client) error {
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
	err := d.failure(d.engine.Probe(ctx, d.view), condition.Cluster, condition.Controller)
	if err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), "run the diagnose action", "check kube-proxy, and the path from the API server to the pods"))
	}
	return nil
}

func (d *diagnosis) leader(_ context.Context, c *plan.Component) error {
	if c.LeaseName != "" && !c.HasLeader() {
		return c.NoLeader()
	}
	return nil
}

func (d *diagnosis) manager(context.Context) error {
	return d.failure(slices.DeleteFunc(slices.Concat(d.view.Conditions, d.view.Waiting), func(c condition.Condition) bool {
		return !slices.Contains([]condition.Reason{condition.AwaitingManager, condition.ManagerBehind, condition.ManagerFails}, c.Reason)
	}), condition.Controller)
}

// jobs reads every stored job, which no hook does while all is well.
func (d *diagnosis) jobs(ctx context.Context) error {
	messages, err := d.strandedJobs(ctx)
	if err != nil {
		return err
	}
	for _, c := range d.view.Running() {
		invalid, err := d.engine.Observer.InvalidJobs(ctx, c.Component)
		if err != nil {
			return err
		} else if len(invalid) > 0 {
			messages = append(messages, d.Status().Of(condition.Condition{Reason: condition.InvalidJobs, Component: c.Instance, Jobs: invalid}).Message)
		}
	}
	if len(messages) > 0 {
		return errors.New(strings.Join(messages, "; "))
	}
	return nil
}

// strandedJobs reports the unfinished jobs of the kinds that are disabled, and that nobody else runs.
func (d *diagnosis) strandedJobs(ctx context.Context) ([]string, error) {
	if d.stranded != nil {
		return d.stranded, nil
	}
	found := []string{}
	for _, kind := range d.view.Disabled {
		count, err := d.engine.Observer.Unfinished(ctx, kind.Kind)
		if err != nil {
			return nil, err
		} else if count > 0 {
			found = append(found, d.Status().Of(condition.Condition{Reason: condition.UnfinishedJobs, Kind: kind, Count: count}).Message)
		}
	}
	d.stranded = slices.Clip(found)
	return d.stranded, nil
}

// integrations covers what keeps the charm from being active while jobs are admitted.
func (d *diagnosis) integrations(context.Context) error {
	return d.failure(slices.Concat(d.view.Conditions, d.RelationConditions), condition.Integrations)
}
