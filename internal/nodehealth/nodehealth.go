// Package nodehealth reads the signs that a node is Ready and yet cannot run GPU pods. It does no I/O.
package nodehealth

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/kube"
)

// ClearedAnnotation is on a node, and has the time at which an administrator vouched for it.
const ClearedAnnotation = kube.Prefix + "cleared"

const autopilotLabel = "autopilot.ibm.com/gpuhealth"

// nvSentinel matches that tool's conditions, which are bad when true.
var nvSentinel = regexp.MustCompile(`^(Gpu\w*Watch|SysLogs(S?XIDError|GPUFallenOff))$`)

// Health is what a node says of itself.
type Health struct {
	// Mark is a health tool's finding, in words, or empty. Marked is zero if the tool does not say since when.
	Mark            string
	Marked, Cleared time.Time
}

// Of takes a node's conditions, which have the same fields as a pod's.
func Of(node *metav1.ObjectMeta, conditions []corev1.PodCondition) (h Health) {
	h.Cleared, _ = time.Parse(time.RFC3339, strings.TrimSpace(node.Annotations[ClearedAnnotation]))
	if node.Labels[autopilotLabel] == "EVICT" {
		h.Mark = "its label " + autopilotLabel + " is EVICT"
	}
	for _, c := range conditions {
		isBad := c.Type == "AcceleratedHardwareReady" && c.Status == corev1.ConditionFalse ||
			c.Status == corev1.ConditionTrue && nvSentinel.MatchString(string(c.Type))
		if isBad && !c.LastTransitionTime.Time.Before(h.Marked) {
			h.Mark = strings.TrimSuffix(fmt.Sprintf("its condition %s is %s: %.80s", c.Type, c.Status, c.Reason), ": ")
			h.Marked = c.LastTransitionTime.Time
		}
	}
	return h
}

// IsRejection reports whether a failed pod's reason says that its kubelet could not give it its devices.
func IsRejection(reason string) bool {
	resource, isShort := strings.CutPrefix(reason, "OutOf")
	return reason == "UnexpectedAdmissionError" || isShort && gpu.Is(resource)
}

// LacksRuntime reports whether a kubelet's warning says that its node lacks the pod's RuntimeClass, in containerd's words or CRI-O's.
func LacksRuntime(message string) bool {
	return kube.ContainsAny(message, "no runtime for", "failed to find runtime handler")
}
