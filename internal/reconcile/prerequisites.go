package reconcile

import (
	"context"
	"errors"

	"training-operator/internal/kube"
	"training-operator/internal/workload"
)

// checkPrerequisites looks for what the options need of the cluster.
func (s *Session) checkPrerequisites(ctx context.Context, o *Observation) error {
	for _, live := range o.Components {
		if s.kubeMinor < live.MinKubernetes {
			return blocked("%s needs Kubernetes 1.%d or later, and this is 1.%d; upgrade it, or take %s out of job-kinds",
				live.Title, live.MinKubernetes, s.kubeMinor, live.Kinds[0].Option)
		}
	}
	name := workload.PodGroupCRD(s.Config)
	if name == "" {
		return nil
	}
	crd, err := s.Kube.Meta(ctx, kube.CRD.Ref("", name))
	if crd == nil && err == nil {
		return blocked("gang-scheduler %s needs the PodGroup CRD %s; install that scheduler, or reset the option", s.Config.GangScheduler, name)
	}
	return err
}

var errTooOld = errors.New("too old")

// checkBorrowed keeps Trainer from being installed on a JobSet that cannot serve it.
func (s *Session) checkBorrowed(ctx context.Context, o *Observation) error {
	for _, live := range o.Components {
		if live.Lender == "" {
			continue
		}
		// Any other failure is reported by the probe at the end.
		if err := s.Probe(ctx, live, live.Kinds[0]); errors.Is(err, errTooOld) {
			return err
		}
	}
	return nil
}
