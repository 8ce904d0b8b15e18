package components

import (
	"k8s.io/apimachinery/pkg/util/sets"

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
	// GatesPod is true of a pod that must wait in a queue. It is empty if none must.
	GatesPod                  string
	HoldAnnotation, HeldLabel string
}

// QueueWebhooks is nil while there are none.
func (v view) QueueWebhooks() *queueWebhooks {
	spec := v.Application().QueueSpec(v.Config)
	if len(spec.Queues) == 0 || !v.ServesQueues {
		return nil
	}
	hooks := &queueWebhooks{InQueue: inNamespacesOf(spec), GatesPod: gatesPod(spec), HoldAnnotation: queues.HoldAnnotation, HeldLabel: queues.HeldLabel}
	strict := queues.Spec{Exempt: spec.Exempt}
	for _, q := range spec.Queues {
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

func gatesPod(spec queues.Spec) string {
	gating := queues.Spec{Exempt: spec.Exempt}
	gpus := sets.New[string]()
	for _, q := range spec.Queues {
		if !q.PodsBypass && len(q.GPUs()) > 0 {
			gating.Queues = append(gating.Queues, q)
			gpus.Insert(q.GPUs()...)
		}
	}
	if gpus.Len() == 0 {
		return ""
	}
	// A LimitRange may give every container a limit of 0.
	hasGPUs := "(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, " +
		toJSON(sets.List(gpus)) + ".exists(name, c.?resources.?limits[?name].orValue('0') != '0'))"
	return inNamespacesOf(gating) + " && !request.namespace.matches(" + toJSON(queues.SystemNamespaces) + ") && " + hasGPUs
}
