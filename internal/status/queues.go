package status

import (
	"fmt"
	"strings"

	"example.com/training-operator/internal/condition"
	"example.com/training-operator/internal/juju"
	"example.com/training-operator/internal/queues"
)

func aboutQueues(c condition.Condition) juju.Status {
	switch c.Reason {
	case condition.KindNotQueued:
		return note("%ss can pass by a quota, as Kueue cannot queue them; use queues without queue-pods: false, set strict: true there, or take %s out of job-kinds", c.Kind.Name, c.Kind.Option)
	case condition.ImageHeldBack:
		return note("kueue-image %s is held back until %d job(s) that release 0.1.0 packed have ended, as Kueue 0.20 would stop them; the diagnose action names them", c.Image, c.Count)
	case condition.NodesMismatch:
		return note("%s", Mismatch(c.Mismatch))
	case condition.QueueOnHold:
		return note("queue %s is on hold, and admits no job", some(c.Names))
	case condition.QueueMoving:
		return note("moving queue %s: %d running job(s) were admitted under a previous ClusterQueue or flavor, and count against its quota until they end", some(c.Names), c.Count)
	case condition.QueueRetired:
		return note("moving off ClusterQueue %s, which goes when its running jobs have ended", some(c.Names))
	case condition.NamespaceUnqueued:
		return note("moving namespace %s out of the queues: its jobs start with no quota", some(c.Names))
	case condition.PlacementWithoutQueues:
		return note("placement has no effect without the option queues")
	}
	return blocked("%v", c)
}

// some keeps a list short enough for a status.
func some(names []string) string {
	const shown = 5
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// Mismatch words one.
func Mismatch(m queues.Mismatch) string {
	switch existing := some(m.Existing); {
	case m.Queue == "":
		return fmt.Sprintf("nodes lack the label %s of placement, and get no job with GPUs; label them, or correct the option (the nearest is %s)", m.Label, existing)
	case m.Quota != "":
		return fmt.Sprintf("queue %s has a quota of %s %s, and the nodes hold %s; check its number and unit", m.Queue, m.Quota, strings.TrimSpace(m.Type+" "+m.Resource), m.Total)
	case m.Type == "" && existing == "":
		return fmt.Sprintf("queue %s names %s, and no node has any device; add nodes, or check their device plugin", m.Queue, m.Resource)
	case m.Type == "":
		return fmt.Sprintf("queue %s names %s, which no node has; the nearest is %s", m.Queue, m.Resource, existing)
	case m.OtherLabel != "":
		return fmt.Sprintf("queue %s names the type %s, and no node with %s has the label %s; set gpu-type-label=%s, which they have", m.Queue, m.Type, m.Resource, m.Label, m.OtherLabel)
	case existing == "":
		return fmt.Sprintf("queue %s names the type %s, and no node with %s has the label %s; label them, or set gpu-type-label", m.Queue, m.Type, m.Resource, m.Label)
	}
	return fmt.Sprintf("queue %s names the type %s, which no node has; they have %s", m.Queue, m.Type, strings.Join(m.Existing, ", "))
}
