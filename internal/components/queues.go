package components

import (
	"example.com/training-operator/internal/config"
	"example.com/training-operator/internal/queues"
)

// unqueuedNamespaces are those that Kueue leaves alone.
func (a App) unqueuedNamespaces() []string { return []string{a.Model, "kube-system"} }

// QueueSpec returns what the options ask of Kueue.
func (a App) QueueSpec(cfg config.Config) queues.Spec {
	return queues.Spec{App: a.Name, Queues: cfg.Queues, Exempt: a.unqueuedNamespaces(), TypeLabel: cfg.GPUTypeLabel, Levels: cfg.Placement}
}

// queueWebhooks say where the manager's webhooks for queued jobs are called.
type queueWebhooks struct {
	// InQueue and InStrictQueue are conditions in CEL. The second is empty if no queue is strict.
	InQueue, InStrictQueue string
	// HasCopies is set if Kueue could exceed a quota with a Workload that the manager has not seen.
	HasCopies bool
}

// QueueWebhooks is nil while there are none.
func (v view) QueueWebhooks() *queueWebhooks {
	spec := v.Application().QueueSpec(v.Config)
	if len(spec.Queues) == 0 || !v.ServesQueues {
		return nil
	}
	hooks := &queueWebhooks{InQueue: inNamespacesOf(spec)}
	strict := queues.Spec{Exempt: spec.Exempt}
	for _, q := range spec.Queues {
		hooks.HasCopies = hooks.HasCopies || spec.HasCopies(&q)
		if q.Strict {
			strict.Queues = append(strict.Queues, q)
		}
	}
	if len(strict.Queues) > 0 {
		hooks.InStrictQueue = inNamespacesOf(strict)
	}
	return hooks
}

func inNamespacesOf(spec queues.Spec) string {
	return "request.namespace.matches(" + toJSON(spec.NamespacePattern()) + ") && !(request.namespace in " + toJSON(spec.Exempt) + ")"
}
