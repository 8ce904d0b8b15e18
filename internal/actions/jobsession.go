package actions

import (
	"context"
	"encoding/json"
	"strings"

	"training-operator/internal/hook"
	"training-operator/internal/jobs"
	"training-operator/internal/juju"
	"training-operator/internal/kube"
)

// jobAction makes an action of a function that needs only its parameters and the cluster's jobs.
func jobAction[Params any](run func(context.Context, *jobs.Cluster, Params, juju.Results) error) action {
	return action{run: func(ctx context.Context, s *hook.Session, results juju.Results) error {
		params, err := juju.ActionParams[Params](ctx, s.Juju)
		if err != nil {
			return err
		}
		cluster, err := openJobs(ctx, s)
		if err != nil {
			return err
		}
		return run(ctx, cluster, params, results)
	}}
}

// openJobs reads only two options, so that the job actions work while others are invalid.
func openJobs(ctx context.Context, s *hook.Session) (*jobs.Cluster, error) {
	client, err := s.Connect()
	if err != nil {
		return nil, err
	}
	raw, err := s.Juju.Config(ctx)
	if err != nil {
		return nil, err
	}
	var options struct {
		Kinds     string `json:"job-kinds"`
		Namespace string `json:"watch-namespace"`
	}
	if err := json.Unmarshal(raw, &options); err != nil {
		return nil, err
	}
	traits, err := jobs.Table()
	if err != nil {
		return nil, err
	}
	cluster := &jobs.Cluster{Client: client, App: s.Env.App, Model: s.Env.Model, Now: s.Now, Progress: s.Juju.Progress}
	for _, component := range s.Registry.Components {
		for _, k := range component.Kinds {
			if k.Internal {
				continue
			}
			kind := &jobs.Kind{
				Kind: k.Kind, Traits: traits[k.Option], Option: k.Option, Enabled: strings.Contains(strings.ToLower(options.Kinds), k.Option),
				Controller: s.App().Ref(kube.Deployment, s.App().Instance(component).Base),
			}
			if k.ReplicaField != "" {
				kind.WatchNamespace = strings.TrimSpace(options.Namespace)
			}
			cluster.Kinds = append(cluster.Kinds, kind)
		}
	}
	return cluster, nil
}

// takeCensus counts every job, of disabled kinds too.
func takeCensus(ctx context.Context, s *hook.Session) (*jobs.Census, error) {
	cluster, err := openJobs(ctx, s)
	if err != nil {
		return nil, err
	}
	return cluster.TakeCensus(ctx, jobs.Filter{}, 0)
}
