package reconcile

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"training-operator/internal/kube"
	"training-operator/internal/pki"
	"training-operator/internal/relations"
	"training-operator/internal/workload"
)

// describe collects what related applications need from a finished plan.
func (r *run) describe(ctx context.Context, plan *Plan) (*relations.Workload, error) {
	described := &relations.Workload{}
	for _, c := range plan.components {
		if request := c.Store().Request(); len(request) > 0 {
			described.Requests = append(described.Requests, string(request))
		}
		if !r.wishes.Scraped {
			continue
		}
		scrape, err := r.scrapeOf(ctx, c.Live)
		if err != nil {
			return nil, err
		}
		described.Scrapes = append(described.Scrapes, scrape)
	}
	return described, nil
}

func (r *run) scrapeOf(ctx context.Context, live *Live) (relations.Scrape, error) {
	scrape := relations.Scrape{Host: live.CertificateNames().DNS, Port: live.Metrics.Port, Pods: map[string]string{}}
	if live.Component != workload.Operator {
		scrape.Job = live.ID
	}
	if r.Config.Replicas > 1 {
		for _, pod := range live.ReadyPods() {
			scrape.Pods[pod.Name] = pod.Status.PodIP
		}
	}
	if live.Metrics.TLS {
		scrape.CA = string(pki.Encode(pki.Parse(live.Store().Bundle())...))
	}
	if !live.Metrics.Token {
		return scrape, nil
	}
	err := persist(ctx, settleTime, mayPass, func() error {
		secret, err := kube.Get[corev1.Secret](ctx, r.Kube, live.Ref(kube.Secret, live.Scraper))
		if err != nil {
			return err
		}
		if secret == nil || len(secret.Data[corev1.ServiceAccountTokenKey]) == 0 {
			return waiting("waiting for Kubernetes to fill Secret %s", live.Scraper)
		}
		scrape.Token = string(secret.Data[corev1.ServiceAccountTokenKey])
		return nil
	})
	return scrape, err
}
