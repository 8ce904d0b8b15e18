package webhooks

import (
	"slices"
)

// newerFields are those of a TrainJob that Trainer 2.2 lacks. Kueue is built against that, and drops them when it updates the job.
var newerFields = []string{
	"resourceClaimsPerNode", "schedulerName", "resourceClaims", "terminationGracePeriodSeconds", "resources", "bindMountOptions", "defaultUser", "user",
}

// keepNewerFields puts them back.
func keepNewerFields(r *review) {
	r.changed = r.old != nil && restore(r.old.Object["spec"], r.object.Object["spec"])
}

func restore(old, updated any) (changed bool) {
	switch old := old.(type) {
	case object:
		fields, _ := updated.(object)
		for name, value := range old {
			if _, kept := fields[name]; fields != nil && !kept && slices.Contains(newerFields, name) {
				fields[name] = value
				changed = true
			} else if restore(value, fields[name]) {
				changed = true
			}
		}
	case []any:
		items, _ := updated.([]any)
		for i := 0; i < len(old) && len(items) == len(old); i++ {
			changed = restore(old[i], items[i]) || changed
		}
	}
	return changed
}
