package reconcile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/workload"
)

const (
	// settleTime is how long a change may take to reach the API server's
	// caches, the controller's, and kube-proxy.
	settleTime = 15 * time.Second
	// blipTime covers a pod that was replaced just before the hook.
	blipTime = 2 * time.Second
)

// probeAll submits a dry-run job of every enabled kind.
func (r *run) probeAll(ctx context.Context, components []*Live, patience time.Duration) error {
	var group errgroup.Group
	for _, live := range components {
		for _, kind := range live.EnabledKinds(r.Config) {
			group.Go(func() error {
				return persist(ctx, patience, mayPass, func() error { return r.Probe(ctx, live, kind) })
			})
		}
	}
	return group.Wait()
}

// mayPass leaves out the errors that the client has already retried.
func mayPass(err error) bool { return errors.As(err, new(problem)) || kube.IsWebhookFailure(err) }

// Probe sends one dry-run job through the API server and the webhooks.
func (s *Session) Probe(ctx context.Context, live *Live, kind workload.JobKind) error {
	var runtime string
	if kind.Kind == workload.TrainJob {
		var err error
		if runtime, err = s.anyRuntime(ctx); err != nil {
			return err
		}
	}
	manifest, err := live.Probe(kind, live.ImageIn(s.Config), runtime)
	if err != nil {
		return err
	}
	err = s.Kube.TryCreate(ctx, kind.Kind, s.Env.Model, manifest)
	switch {
	// The name is checked last, so a job that has the probe's was admitted too.
	case err == nil || apierrors.IsAlreadyExists(err):
		return nil
	case kube.IsUnavailable(err) || kube.IsUnauthorized(err) || kube.IsWebhookFailure(err) || apierrors.IsConflict(err):
		return err
	case live.Lender != "" && (apierrors.IsNotFound(err) || strings.Contains(err.Error(), "unknown field")):
		return errors.Join(errTooOld, blocked("the %s that %s runs is too old for Trainer; upgrade it to %s, or remove it", live.Title, live.Lender, live.Module.Version))
	}
	return blocked("a valid %s is refused: %v", kind.Name, errors.Unwrap(err))
}

// webhookStatus tells apart the ways in which the API server fails to call a webhook.
func webhookStatus(err error) juju.Status {
	text := err.Error()
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
	}
	_, name, _ := strings.Cut(text, `failed calling webhook "`)
	name, _, _ = strings.Cut(name, `"`)
	switch {
	case has("x509:", "tls:"):
		return note(juju.Blocked, "the certificate of webhook %s is not trusted by the API server; run the diagnose action", name)
	case has("no endpoints", "connection refused", `" not found`):
		return note(juju.Waiting, "webhook %s has no endpoints: its Service leads to no ready pod; run the diagnose action", name)
	case has("deadline exceeded", "timeout:", "i/o timeout", "Timeout", "no route to host"):
		return note(juju.Blocked, "network time-out calling webhook %s; let the API server reach pod port %d (firewall, NetworkPolicy, mesh)", name, workload.WebhookPort)
	case has("could not find the requested resource"):
		return note(juju.Blocked, "the pod has no handler for webhook %s; use an image that supports this kind, or take it out of job-kinds", name)
	}
	return note(juju.Blocked, "webhook %s fails; run the diagnose action: %s", name, text)
}
