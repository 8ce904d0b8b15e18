package plan

import (
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"training-operator/internal/condition"
	"training-operator/internal/kube"
	"training-operator/internal/snapshot"
	"training-operator/internal/upstream"
	"training-operator/internal/workload"
)

// externalOwner returns whoever else runs a component, and whether that is known.
func (p *planner) externalOwner(in workload.Instance, w *snapshot.Workload) (*snapshot.Owner, bool) {
	suspects := snapshot.Suspects{
		Webhooks: p.foreignWebhooks(in),
		Leases: slices.DeleteFunc(slices.Clone(w.OtherLeases), func(l coordinationv1.Lease) bool {
			return l.Spec.HolderIdentity == nil || *l.Spec.HolderIdentity == "" || l.Spec.RenewTime == nil || p.snap.Time.Sub(l.Spec.RenewTime.Time) > time.Minute
		}),
	}
	// Whoever installs a controller also applies its role or its CRDs.
	role := p.owned[kube.ClusterRole.Ref("", in.ClusterRole)]
	suspects.Roles = role == nil || len(kube.Installers(role)) > 0 || slices.ContainsFunc(p.desired.Catalog.CRDsOf(in.ID), func(crd upstream.CRD) bool {
		return len(kube.Installers(p.snap.Labelled[kube.CRD.Ref("", crd.Name)])) > 0
	})
	if len(suspects.Webhooks)+len(suspects.Leases) == 0 && !suspects.Roles {
		return nil, true
	}
	answer, known := p.ask(snapshot.Lookup{Query: snapshot.Query{Topic: snapshot.OwnerOf, Component: in.ID}, Suspects: suspects})
	return answer.Owner, known
}

// foreignWebhooks returns the configurations that do a component's work, and do not lead to its own Service.
func (p *planner) foreignWebhooks(in workload.Instance) []*snapshot.WebhookConfig {
	var found []*snapshot.WebhookConfig
	for ref, config := range p.snap.WebhookConfigs {
		elsewhere := slices.ContainsFunc(config.Webhooks, func(hook admissionv1.ValidatingWebhook) bool {
			target := hook.ClientConfig.Service
			return target == nil || target.Namespace != in.Model || target.Name != in.Service
		})
		named := slices.Contains(in.WebhookRefs(), ref)
		if named && (elsewhere || !p.desired.App.Labelled(&config.ObjectMeta)) || elsewhere && !p.desired.App.Owns(ref, &config.ObjectMeta) && p.servesAs(in.Component, config) {
			found = append(found, config)
		}
	}
	slices.SortFunc(found, func(a, b *snapshot.WebhookConfig) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// servesAs recognises a component by the paths of its webhooks, which are
// compiled in. A queueing controller has the same paths for jobs, but gives
// itself away by also having some for other projects' kinds.
func (p *planner) servesAs(c *workload.Component, config *snapshot.WebhookConfig) bool {
	known := p.desired.Catalog.Webhooks[c.ID]
	ownJobs, ownOthers, otherGroups := false, false, false
	for _, hook := range config.Webhooks {
		for _, rule := range hook.Rules {
			otherGroups = otherGroups || slices.ContainsFunc(rule.APIGroups, func(group string) bool {
				return !slices.ContainsFunc(known, func(h upstream.Webhook) bool { return h.Rule.APIGroups[0] == group })
			})
		}
		i := slices.IndexFunc(known, func(h upstream.Webhook) bool {
			client := hook.ClientConfig
			return client.Service != nil && client.Service.Path != nil && *client.Service.Path == h.Path || client.URL != nil && strings.HasSuffix(*client.URL, h.Path)
		})
		if i < 0 || !slices.ContainsFunc(p.desired.Catalog.CRDsOf(c.ID), func(crd upstream.CRD) bool { return crd.Name == known[i].Resource() }) {
			continue
		}
		_, isJob := c.KindOf(known[i].Resource())
		ownJobs, ownOthers = ownJobs || isJob, ownOthers || !isJob
	}
	return ownOthers || ownJobs && !otherGroups
}

// planExternal uses another installation if that will do, and otherwise says whose it is.
func (p *planner) planExternal(c *Component) {
	found := c.condition(condition.ExternalOwner)
	found.Owner = c.ExternalOwner
	if !c.Shareable {
		p.report(found)
		return
	}
	for _, kind := range c.EnabledKinds(p.Renderer.Config) {
		manifest, err := p.Renderer.Probe(c.Instance, kind, c.Model, "")
		if err != nil {
			p.report(failureOf(c, err))
			return
		}
		answer, known := p.ask(snapshot.Lookup{Query: snapshot.Query{Topic: snapshot.DryRunCreate, Ref: kind.Ref(c.Model, c.ProbeName())}, Manifest: manifest})
		if !known {
			return
		}
		// Any other refusal is reported by the probe at the end.
		if refusal := answer.Refusal; refusal != nil && (apierrors.IsNotFound(refusal) || strings.Contains(refusal.Error(), "unknown field")) {
			found.Reason = condition.ExternalTooOld
			p.report(found)
			return
		}
	}
	found.Reason = condition.UsingExternal
	p.report(found)
	p.checkExternalConfig(c)
	c.Held, c.Ready = false, true
	p.planExtras(c)
}

// checkExternalConfig notes what the options count on, and another installation is not set up to do.
func (p *planner) checkExternalConfig(c *Component) {
	settings, err := p.Renderer.Settings(c.Instance, true)
	if err != nil {
		p.report(failureOf(c, err))
	}
	p.reportNotes(c, settings)
	if len(settings.ExternalConfig) == 0 {
		return
	}
	var values []string
	for _, ref := range c.ExternalOwner.ConfigMaps {
		answer, _ := p.askAbout(snapshot.ConfigValues, ref)
		values = append(values, answer.Values...)
	}
	// A configuration that cannot be found proves nothing.
	if len(values) == 0 {
		return
	}
	var lacks []condition.Condition
	for _, wanted := range settings.ExternalConfig {
		if slices.Contains(values, wanted.Value) {
			continue
		}
		if last := len(lacks) - 1; last >= 0 && lacks[last].Detail == wanted.Otherwise {
			lacks[last].Value += ", " + wanted.Value
		} else {
			lacks = append(lacks, condition.Condition{Reason: condition.ExternalLacks, Component: c.Instance, Value: wanted.Value, Detail: wanted.Otherwise})
		}
	}
	p.Conditions = append(p.Conditions, lacks...)
}
