package plan

import (
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/snapshot"
	"example.com/training-operator/internal/upstream"
)

// externalOwner returns whoever else runs a component, and whether that is known.
func (p *planner) externalOwner(in components.Instance, w *snapshot.Controller) (*snapshot.Owner, bool) {
	if in.IsManager() {
		return nil, true
	}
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
func (p *planner) foreignWebhooks(in components.Instance) []*snapshot.WebhookConfig {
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

// servesAs recognises a component by the paths of its webhooks, which are compiled in.
func (p *planner) servesAs(c *components.Component, config *snapshot.WebhookConfig) bool {
	known := p.desired.Catalog.Webhooks[c.ID]
	admitsItsJobs, admitsItsOtherKinds, admitsForeignGroups := false, false, false
	for _, hook := range config.Webhooks {
		for _, rule := range hook.Rules {
			admitsForeignGroups = admitsForeignGroups || slices.ContainsFunc(rule.APIGroups, func(group string) bool {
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
		admitsItsJobs, admitsItsOtherKinds = admitsItsJobs || isJob, admitsItsOtherKinds || !isJob
	}
	// Kueue has webhooks for jobs at the same paths, but also some for kinds that the component does not know.
	return admitsItsOtherKinds || admitsItsJobs && !admitsForeignGroups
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
		manifest, err := p.Renderer.Probe(c.Instance, kind, "", "")
		if err != nil {
			p.report(failureOf(c, err))
			return
		}
		answer, known := p.ask(snapshot.Lookup{Query: snapshot.Query{Topic: snapshot.DryRunCreate, Ref: kind.Ref(c.Model, c.ProbeName(""))}, Manifest: manifest})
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
	c.Planned, c.Ready = true, true
	p.planExtras(c)
}
