package workload

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/kube"
)

// Annotations of a Deployment. docs/architecture.md lists them: later releases
// must go on reading them.
const (
	launchesAnnotation = kube.Prefix + "launches"
	targetsAnnotation  = kube.Prefix + "log-targets"
	meshAnnotation     = kube.Prefix + "mesh-labels"
)

// Annotations of its pods, where a change means a rollout.
const (
	certificateAnnotation = kube.Prefix + "certificate"
	kindsAnnotation       = kube.Prefix + "kinds"
	filesAnnotation       = kube.Prefix + "files"
	restartAnnotation     = kube.Prefix + "restart"
)

const rememberedImages = 8

// Memory is what the charm must carry from one hook to the next about a
// component. It lives in the Deployment, so a new leader has it too.
type Memory struct {
	// launches holds the images found not to be LivePebble, newest first.
	launches []imageLaunch
	// LogTargets is the digest of the targets that the pods were last given.
	LogTargets string
	// MeshLabels are the last ones that the mesh sent in a usable form.
	MeshLabels map[string]string
	// Restart changes whenever pods must be replaced for no other reason.
	Restart string
}

type imageLaunch struct {
	Image  string `json:"image"`
	Launch Launch `json:"launch"`
}

// Recall reads the memory of a Deployment, which may be nil.
func Recall(d *appsv1.Deployment) Memory {
	if d == nil {
		return Memory{}
	}
	m := Memory{LogTargets: d.Annotations[targetsAnnotation], Restart: d.Spec.Template.Annotations[restartAnnotation]}
	// What cannot be read is found out again.
	if json.Unmarshal([]byte(d.Annotations[launchesAnnotation]), &m.launches) != nil {
		m.launches = nil
	}
	if json.Unmarshal([]byte(d.Annotations[meshAnnotation]), &m.MeshLabels) != nil {
		m.MeshLabels = nil
	}
	return m
}

// LaunchOf returns how to start an image.
func (m Memory) LaunchOf(image string) Launch {
	for _, known := range m.launches {
		if known.Image == image && slices.Contains([]Launch{ClosedPebble, BasicPebble, Direct}, known.Launch) {
			return known.Launch
		}
	}
	return LivePebble
}

// Learn records how to start an image.
func (m *Memory) Learn(image string, launch Launch) {
	others := slices.DeleteFunc(slices.Clone(m.launches), func(known imageLaunch) bool { return known.Image == image })
	m.launches = append([]imageLaunch{{image, launch}}, others[:min(len(others), rememberedImages-1)]...)
}

func (m Memory) annotations() map[string]string {
	all := map[string]string{targetsAnnotation: m.LogTargets}
	if len(m.launches) > 0 {
		all[launchesAnnotation] = toJSON(m.launches)
	}
	if len(m.MeshLabels) > 0 {
		all[meshAnnotation] = toJSON(m.MeshLabels)
	}
	return withoutEmpty(all)
}

// CertificateOf returns the fingerprint of the certificate that a pod started with.
func CertificateOf(pod metav1.ObjectMeta) string { return pod.Annotations[certificateAnnotation] }

// Handles reports whether a pod is known to have the webhook handlers of a job-kinds word.
func Handles(pod metav1.ObjectMeta, option string) bool {
	return slices.Contains(strings.Split(pod.Annotations[kindsAnnotation], ","), option)
}

func withoutEmpty(m map[string]string) map[string]string {
	maps.DeleteFunc(m, func(_, value string) bool { return value == "" })
	return m
}
