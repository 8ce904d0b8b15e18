package workload

import (
	"slices"
	"strconv"
	"strings"

	"training-operator/internal/config"
	"training-operator/internal/kube"
	"training-operator/internal/pebble"
	"training-operator/internal/pki"
)

// Spec is everything that decides a component's objects.
type Spec struct {
	Config       config.Config
	ModelUUID    string
	Certificates pki.Step
	Memory
	Targets map[string]pebble.LogTarget
	// Withheld are enabled kinds whose webhooks must wait for pods that handle them.
	Withheld []string
	// ReplacesOthers is set while pods serve that this charm did not start.
	ReplacesOthers bool
	// MeshPolicy asks for an AuthorizationPolicy.
	MeshPolicy bool
	// Scraped is set while a Prometheus is related.
	Scraped bool
	// HasSleepAction is set if the cluster can delay a pod's end without the image's help.
	HasSleepAction bool
}

// view is what the templates see.
type view struct {
	Instance
	Spec

	Image                       string
	Launch                      Launch
	Command                     []string
	GoMemoryLimit               string
	CertKey, KeyKey             string
	Layer, Identities, Settings string
	Annotations, PodAnnotations map[string]string
	WebhookSets                 []WebhookSet
}

// Render returns the objects that run a component: all but its CRDs, its user
// roles and runtimes.
func (in Instance) Render(spec Spec) ([]kube.Object, error) {
	v, err := in.newView(spec)
	if err != nil {
		return nil, err
	}
	files := []string{
		in.ID + "/objects.yaml", "component/rights.yaml", "component/files.yaml",
		"component/service.yaml", "component/webhooks.yaml", "component/deployment.yaml",
	}
	if spec.Config.Replicas > 1 {
		files = append(files, "component/budget.yaml")
	}
	if spec.MeshPolicy {
		files = append(files, "component/mesh.yaml")
	}
	if spec.Scraped && in.Metrics.Token {
		files = append(files, "component/scraper.yaml")
	}
	return in.objects(v, files...)
}

// UserRoles returns the roles that Kubeflow adds to those of its profiles.
func (in Instance) UserRoles() ([]kube.Object, error) {
	// Users reach JobSets only through TrainJobs.
	if in.Component == JobSet {
		return nil, nil
	}
	return in.objects(in, in.ID+"/user-roles.yaml")
}

func (in Instance) newView(spec Spec) (view, error) {
	cfg := spec.Config
	v := view{Instance: in, Spec: spec, Image: in.ImageIn(cfg), Annotations: spec.annotations(), WebhookSets: in.webhookSets(spec)}
	v.CertKey, v.KeyKey = pki.ServedKeys(spec.Certificates.Outside)
	if limit := cfg.Resources.Limits.Memory(); !limit.IsZero() {
		// The rest is for what Go's collector does not count, and for Pebble.
		v.GoMemoryLimit = strconv.FormatInt(limit.Value()/10*9, 10)
	}

	controller := append([]string{"/manager"}, in.args(in, cfg)...)
	if cfg.LogLevel != "" {
		controller = append(controller, "--zap-log-level="+cfg.LogLevel)
	}
	v.Launch = spec.LaunchOf(v.Image)
	v.Command = v.Launch.command(controller)
	layer, err := pebble.NewLayer(controller, spec.Targets)
	if err != nil {
		return v, err
	}
	if v.Layer, err = layer.YAML(); err != nil {
		return v, err
	}
	if v.Identities, err = expand("component/identities.yaml", v); err != nil {
		return v, err
	}
	if in.configured {
		if v.Settings, err = expand(in.ID+"/config.yaml", v); err != nil {
			return v, err
		}
	}

	var kinds []string
	for _, kind := range in.EnabledKinds(cfg) {
		kinds = append(kinds, kind.Option)
	}
	v.PodAnnotations = withoutEmpty(map[string]string{
		certificateAnnotation: pki.Fingerprint(spec.Certificates.Served),
		kindsAnnotation:       strings.Join(kinds, ","),
		restartAnnotation:     spec.Restart,
		// Log targets are left out: they can reach a running pod.
		filesAnnotation: kube.Digest(toJSON(layer.Services), v.Identities, v.Settings),
	})
	return v, nil
}

func (in Instance) webhookSets(spec Spec) []WebhookSet {
	sets := slices.Clone(in.WebhookSets)
	for i, set := range sets {
		sets[i].Webhooks = slices.DeleteFunc(slices.Clone(set.Webhooks), func(w Webhook) bool {
			return !spec.Config.Enabled(w.Option) || slices.Contains(spec.Withheld, w.Option)
		})
	}
	return sets
}
