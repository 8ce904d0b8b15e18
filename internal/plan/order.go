package plan

import (
	"slices"

	"example.com/training-operator/internal/kube"
)

// A prerequisite is a stage whose steps must succeed, or later ones of the same component are left out.
type prerequisite struct {
	stage, neededBy Stage
	// ifCreated limits it to steps that create their object, and ifFirstInstall to a component that has no Deployment.
	ifCreated, ifFirstInstall bool
}

const allLater = Stages

var prerequisites = []prerequisite{
	{stage: Claim, neededBy: allLater, ifCreated: true},
	{stage: EarlyWebhooks, neededBy: allLater},
	{stage: Secrets, neededBy: allLater},
	{stage: Webhooks, neededBy: allLater},
	{stage: Files, neededBy: Deployments},
	{stage: CRDs, neededBy: Deployments, ifCreated: true, ifFirstInstall: true},
}

// order gives each step its prerequisites.
func (c *Component) order(steps []Step) {
	for i, step := range steps {
		for _, earlier := range steps {
			if earlier.Stage < step.Stage && slices.ContainsFunc(prerequisites, func(p prerequisite) bool {
				creates := earlier.Verb == kube.Created || kube.IsStub(earlier.Live)
				applies := (!p.ifCreated || creates) && (!p.ifFirstInstall || c.Deployment == nil)
				return applies && p.stage == earlier.Stage && (p.neededBy == allLater || p.neededBy == step.Stage)
			}) {
				steps[i].Needs = append(steps[i].Needs, earlier.StepID)
			}
		}
	}
}

func (c *Component) stageOf(ref kube.Ref) Stage {
	switch ref.Kind {
	case kube.ClusterRole:
		if ref.Name == c.ClusterRole {
			return Claim
		}
	case kube.ConfigMap:
		return Files
	case kube.Secret:
		if ref.Name == c.Secret {
			return Secrets
		}
		// A token's Secret is deleted unless its account is there.
		return Files
	case kube.ValidatingWebhooks, kube.MutatingWebhooks:
		// cert-controller sees to this itself, and would undo an earlier write.
		// With no pod to load it, the CA is stored first, so that a hook that is cut off does not lose it.
		if c.Spec.Certificates.Abrupt && !c.Certificate.CertController && (c.Deployment != nil || len(c.Running) > 0) {
			return EarlyWebhooks
		}
		return Webhooks
	case kube.CRD:
		return CRDs
	case kube.Deployment:
		return Deployments
	}
	return Basics
}
