package reconcile

import (
	"context"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/workload"
)

// A componentPlan is one component's share of a plan.
type componentPlan struct {
	*Live
	spec   workload.Spec
	wanted []Write
	notes  []juju.Status
	phase  phase
}

// unfinished reports whether the plan must be made again once time has passed.
func (c *componentPlan) unfinished() bool {
	switch c.phase {
	case rolling:
		return true
	case handingOver:
		return c.spec.Certificates.Stamp != kube.Revision(c.Deployment) || c.needsOldPodsGone()
	}
	return c.phase == draining && c.needsOldPodsGone()
}

func (c *componentPlan) needsOldPodsGone() bool {
	return c.spec.Certificates.Overlap || len(c.spec.Withheld) > 0
}

func (r *run) planComponent(ctx context.Context, o *Observation, live *Live) (*componentPlan, error) {
	c := &componentPlan{Live: live, phase: r.phaseOf(live)}
	c.spec = workload.Spec{
		Config:         r.Config,
		ModelUUID:      r.Env.ModelUUID,
		Memory:         r.recall(o, live),
		Targets:        r.wishes.LogTargets,
		Withheld:       r.withheld(live),
		ReplacesOthers: slices.ContainsFunc(live.Pods, inherited),
		MeshPolicy:     r.wishes.Meshed && o.served[kube.AuthorizationPolicy],
		Scraped:        r.wishes.Scraped,
		HasSleepAction: r.kubeMinor >= 30,
	}
	stamp := ""
	if c.phase == draining {
		stamp = kube.Revision(live.Deployment)
	}
	var err error
	if c.spec.Certificates, c.notes, err = r.planCertificates(ctx, live, stamp); err != nil {
		return nil, err
	}
	c.notes = append(c.notes, r.planLogs(ctx, live, &c.spec.Memory)...)

	objects, err := live.Render(c.spec)
	if err != nil {
		return nil, err
	}
	crds, err := live.CRDs(r.Catalog, r.Config)
	if err != nil {
		return nil, err
	}
	roles, err := live.UserRoles()
	if err != nil {
		return nil, err
	}
	var runtimes []kube.Object
	if live.Component == workload.Trainer {
		if runtimes, err = live.Runtimes(r.Catalog, r.Config); err != nil {
			return nil, err
		}
	}
	for _, object := range slices.Concat(objects, crds, roles, runtimes) {
		c.wanted = append(c.wanted, Write{Object: object, stage: c.stageOf(object.Ref)})
	}
	return c, nil
}

// inherited picks out the Python charm's pods, until they are told to stop.
func inherited(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && workload.CertificateOf(pod.ObjectMeta) == ""
}

// recall returns the Deployment's memory, with what this run adds to it.
func (r *run) recall(o *Observation, live *Live) workload.Memory {
	memory := workload.Recall(live.Deployment)
	if launch := r.state(live).launch; launch != "" {
		memory.Learn(live.ImageIn(r.Config), launch)
	}
	// A pod's token dies with its ServiceAccount. It would go on admitting jobs, and run none.
	if account, _ := o.known(live.Ref(kube.ServiceAccount, live.Account)); account != nil && slices.ContainsFunc(live.Pods, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && pod.CreationTimestamp.Before(&account.CreationTimestamp)
	}) {
		memory.Restart = string(account.UID)
	}
	if r.request.Restart {
		memory.Restart = r.began.UTC().Format(time.RFC3339Nano)
	}
	// Labels that cannot be read do not take the pods out of the mesh.
	if !r.wishes.Meshed || r.wishes.MeshLabels != nil {
		memory.MeshLabels = r.wishes.MeshLabels
	}
	return memory
}

func (r *run) learn(live *Live, memory *workload.Memory, launch workload.Launch) {
	r.state(live).launch = launch
	memory.Learn(live.ImageIn(r.Config), launch)
}

// withheld returns the enabled kinds that some pod has no handler for. Their
// webhooks would fail, so they stay refused until those pods are gone.
func (r *run) withheld(live *Live) []string {
	var options []string
	for _, hook := range live.WebhookSets[0].Webhooks {
		registered := slices.ContainsFunc(live.hooks(), func(h admissionv1.ValidatingWebhook) bool { return h.Name == hook.Name })
		unhandled := slices.ContainsFunc(live.Pods, func(pod corev1.Pod) bool { return !workload.Handles(pod.ObjectMeta, hook.Option) })
		if r.Config.Enabled(hook.Option) && !registered && unhandled {
			options = append(options, hook.Option)
		}
	}
	return options
}
