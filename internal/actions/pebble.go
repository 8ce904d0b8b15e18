package actions

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"training-operator/internal/juju"
	"training-operator/internal/kube"
	"training-operator/internal/pebble"
	"training-operator/internal/reconcile"
	"training-operator/internal/workload"
)

func showPebblePlan(ctx context.Context, s *reconcile.Session, results juju.Results) error {
	o, err := observe(ctx, s)
	if err != nil {
		return err
	}
	for _, live := range o.Running() {
		pods := live.ReadyPods()
		if len(pods) == 0 {
			return fmt.Errorf("the %s has no ready pod; run the diagnose action", live.Title)
		}
		s.Juju.Progress(ctx, "asking pod "+pods[0].Name)
		if err := showPlanOf(ctx, s, live, pods[0], results); err != nil {
			return err
		}
	}
	return nil
}

func showPlanOf(ctx context.Context, s *reconcile.Session, live *reconcile.Live, pod corev1.Pod, results juju.Results) error {
	results[live.ID+".pod"] = pod.Name
	if live.LaunchOf(pod) == workload.Direct {
		results[live.ID+".source"] = "none: the image has no Pebble"
		return nil
	}
	err := s.WithPebble(ctx, live, pod, func(client *pebble.Client) error {
		plan, err := client.Plan()
		if err != nil {
			return err
		}
		services, err := client.Services()
		results[live.ID+".source"], results[live.ID+".plan"], results[live.ID+".pebble-version"] = "live", redact(plan), client.Version
		setYAML(results, live.ID+".services", services)
		return err
	})
	if !errors.Is(err, pebble.ErrTooOld) {
		return err
	}
	files, err := kube.Get[corev1.ConfigMap](ctx, s.Kube, live.Ref(kube.ConfigMap, live.ConfigMap))
	if err != nil {
		return err
	} else if files == nil {
		return fmt.Errorf("the layer's ConfigMap %s is missing; run the reconcile action", live.ConfigMap)
	}
	results[live.ID+".source"] = "mounted layer: a Pebble older than 1.26 cannot be asked"
	results[live.ID+".plan"] = redact(files.Data["layer.yaml"])
	return nil
}

var (
	urlPassword = regexp.MustCompile(`://[^/\s]+@`)
	urlQuery    = regexp.MustCompile(`(://[^?\s]+)\?\S+`)
)

// redact hides the parts of a Loki URL that can hold a credential.
func redact(plan string) string {
	return urlQuery.ReplaceAllString(urlPassword.ReplaceAllString(plan, "://hidden@"), "$1?hidden")
}
