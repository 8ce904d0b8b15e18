package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/internal/snapshot"
)

// OutsideSource names what supplies the serving certificates, or is empty if the charm does.
func (p *Plan) OutsideSource() string {
	switch {
	case p.Renderer.Config.TLSSecret != "":
		return "webhook-tls-secret " + p.Renderer.Config.TLSSecret
	case p.Relations.HasIssuer:
		return "the certificates relation"
	}
	return ""
}

// OutsideSourceOf is empty for the manager, whose name a user's certificate need not have.
func (p *Plan) OutsideSourceOf(c *Component) string {
	if c.IsManager() {
		return ""
	}
	return p.OutsideSource()
}

// planCertificates takes a component's certificates one step on, and reports
// whether it could. An outside one that cannot be used is a condition, and the last good one stays.
func (p *planner) planCertificates(c *Component) bool {
	state := pki.State{Names: c.CertificateNames(), Stored: c.Store, Bundles: p.snap.Bundles(c.Instance), InUse: certificatesInUse(c), Now: p.now}
	source := p.OutsideSourceOf(c)
	goal := pki.Goal{Retire: p.retiring(), HoldOutside: source != "", BundleComment: p.nextBundleComment(c)}
	before := len(p.Conditions)
	offered, err := p.outsideCertificate(c, state, &goal)
	found := condition.Condition{Component: c.Instance, Issuer: source}
	if offered != nil {
		if found.Err = offered.Check(state.Names.DNS, p.now); found.Err == nil {
			goal.Outside = offered
		} else {
			found.Reason = condition.CertificateUnusable
			p.report(found)
		}
	}
	if err == nil {
		c.Spec.Certificates, err = p.desired.Memo.Advance(state, goal)
	}
	if err != nil {
		p.report(failureOf(c, err))
		return false
	}
	switch step := c.Spec.Certificates; {
	case step.Outside && step.Served.NotAfter.Sub(p.now) < pki.ExpiryNotice(step.Served):
		found.Reason, found.Expires = condition.CertificateExpiring, step.Served.NotAfter
		p.report(found)
	// While a renewal is with the provider, the certificate in service will do.
	case source != "" && goal.Outside == nil && !step.Outside && len(p.Conditions) == before:
		found.Reason = condition.CertificatePending
		p.report(found)
	}
	return true
}

// retiring returns the fingerprints of the certificates to replace ahead of time.
func (p *planner) retiring() []string {
	return sets.List(sets.New(p.stored.Retire...).Insert(p.desired.Retire...))
}

// isRetired reports whether every component is known to be without a certificate.
func (p *planner) isRetired(fingerprint string) bool {
	for _, c := range p.Components {
		if c.ExternalOwner != nil {
			continue
		}
		if c.Controller == nil || slices.Contains(c.Store.Own().Fingerprints(true), fingerprint) {
			return false
		}
	}
	return true
}

// certificatesInUse includes those of earlier revisions that would start a pod again.
func certificatesInUse(c *Component) []string {
	var used []string
	if c.Deployment != nil {
		used = append(used, components.CertificateOf(c.Deployment.Spec.Template.ObjectMeta))
	}
	for _, set := range c.Sets {
		if set.Spec.Replicas != nil && *set.Spec.Replicas > 0 {
			used = append(used, components.CertificateOf(set.Spec.Template.ObjectMeta))
		}
	}
	for _, pod := range c.Running {
		used = append(used, components.CertificateOf(pod.ObjectMeta))
	}
	return used
}

// outsideCertificate returns what is on offer, unchecked, and adds the signing request to the goal.
func (p *planner) outsideCertificate(c *Component, state pki.State, goal *pki.Goal) (offered *pki.Chain, err error) {
	if p.OutsideSourceOf(c) == "" {
		return nil, nil
	}
	if name := p.Renderer.Config.TLSSecret; name != "" {
		ref := c.Ref(kube.Secret, name)
		answer, known := p.askAbout(snapshot.SecretData, ref)
		if !known {
			return nil, nil
		}
		if exists, _ := p.dependOn(ref); !exists {
			p.report(condition.Condition{Reason: condition.TLSSecretMissing, Object: ref})
			return nil, nil
		}
		return new(pki.FromSecret(answer.Data)), nil
	}
	if goal.Request, offered, err = p.desired.Memo.Ask(state, p.Relations.Issued); err != nil || offered != nil {
		return offered, err
	}
	inService := c.Store.Outside().Leaf()
	for _, issued := range p.Relations.Issued {
		certs := pki.Parse(issued.Cert)
		switch {
		case issued.Refusal != "" && issued.Answers(goal.Request):
			p.report(condition.Condition{Reason: condition.CertificateRefused, Component: c.Instance, Message: issued.Refusal})
		case issued.Revoked && len(certs) > 0 && slices.Contains(certs[0].DNSNames, state.Names.DNS) && (inService == nil || certs[0].Equal(inService)):
			goal.HoldOutside = false
			p.report(c.condition(condition.CertificateRevoked))
		}
	}
	return nil, nil
}
