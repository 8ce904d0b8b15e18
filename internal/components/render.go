package components

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/pebble"
	"example.com/training-operator/internal/pki"
	"example.com/training-operator/internal/queues"
	"example.com/training-operator/internal/upstream"
)

// Spec is what decides a component's objects, besides the options.
type Spec struct {
	// Image is the options', unless it is set.
	Image        string
	Certificates pki.Step
	Annotations
	Settings Settings
	// Withheld are enabled kinds whose webhooks must wait for pods that handle them.
	Withheld []string
	// ReplacesOthers is set while pods serve that this charm did not start.
	ReplacesOthers bool
	// MeshPolicy asks for an AuthorizationPolicy.
	MeshPolicy bool
	// Scraped is set while a Prometheus is related.
	Scraped bool

	// Unit is for the manager. ServesJobs is set once that has had a ready pod, and ServesQueues once it can answer for queued jobs.
	Unit                     UnitImage
	ServesJobs, ServesQueues bool
}

// view is what the templates of objects see.
type view struct {
	options
	Spec
	ModelUUID string

	Image           string
	Launch          Launch
	Command         []string
	GoMemoryLimit   string
	CertKey, KeyKey string
	// Files go in ConfigMap, whose name changes with them.
	Files                 map[string]string
	ConfigMap, LogSecret  string
	DeploymentAnnotations map[string]string
	PodAnnotations        map[string]string
	PodLabels             map[string]string
	Version               map[string]string
	Rules                 []json.RawMessage
	WebhookSets           []webhookSet

	NodeSelector map[string]string
	Tolerations  []corev1.Toleration
	PullSecrets  []string
	// Parts name the ConfigMaps with its program, if its image lacks that.
	Parts []string
}

type webhookSet struct {
	kube.Ref
	Webhooks []upstream.Webhook
}

// Render returns the objects that run a component: all but its CRDs, user roles and Resources.
func (r Renderer) Render(in Instance, spec Spec) ([]kube.Object, error) {
	v, err := r.newView(in, spec)
	if err != nil {
		return nil, err
	}
	files := append(in.template(objectsFile), "common/role.json", "common/rights.yaml", "common/files.yaml")
	files = append(files, append(in.template(webhooksFile), "common/webhooks.yaml")[0])
	listens := in.Ports.Webhook+in.Ports.Metrics > 0
	for file, wanted := range map[string]bool{
		"common/service.yaml": listens,
		"common/mesh.yaml":    listens && spec.MeshPolicy,
		"common/budget.yaml":  r.Config.Replicas > 1,
		"common/scraper.yaml": spec.Scraped && in.Metrics.Token,
	} {
		if wanted {
			files = append(files, file)
		}
	}
	if r.Cluster.HasPolicies {
		files = append(files, in.template(jobRulesFile)...)
	}
	if r.Cluster.HasPolicies && (r.Cluster.HasLocalQueues || len(r.Config.Queues) > 0) {
		files = append(files, in.template(queueRulesFile)...)
	}
	slices.Sort(files)
	var group errgroup.Group
	var deployment kube.Object
	group.Go(func() (err error) { deployment, err = r.deployment(v); return })
	var parts []kube.Object
	if in.IsManager() {
		group.Go(func() (err error) { parts, err = r.parts(in); return })
	}
	objects, err := r.objects(in.Component, v, files...)
	if err = errors.Join(err, group.Wait()); err != nil {
		return nil, err
	}
	return slices.Concat(objects, parts, []kube.Object{deployment}), nil
}

// UserRoles returns the roles that Kubeflow adds to those of its profiles.
func (r Renderer) UserRoles(in Instance) ([]kube.Object, error) {
	return r.objects(in.Component, in, in.template(userRolesFile)...)
}

func (r Renderer) newView(in Instance, spec Spec) (view, error) {
	cfg := r.Config
	traits := spec.Traits(cmp.Or(spec.Image, in.ImageIn(cfg)))
	v := view{
		options: r.options(in, !traits.NoRateFlags), Spec: spec, ModelUUID: r.ModelUUID,
		Image: traits.Image, Launch: traits.Launch, LogSecret: r.App.LogTargetsRef().Name,
		DeploymentAnnotations: spec.encode(), Rules: slices.Clone(r.Catalog.Rules[in.ID]), WebhookSets: r.webhookSets(in, spec.Withheld),
		NodeSelector: cfg.NodeSelector, Tolerations: cfg.Tolerations, PullSecrets: cfg.ImagePullSecrets,
	}
	for _, rule := range spec.Settings.Rules {
		v.Rules = append(v.Rules, json.RawMessage(toJSON(rule)))
	}
	v.CertKey, v.KeyKey = pki.ServedKeys(spec.Certificates.Outside)
	if limit := cfg.Resources.Limits.Memory(); !limit.IsZero() {
		// The rest is for what Go's collector does not count, and for Pebble.
		v.GoMemoryLimit = strconv.FormatInt(limit.Value()/10*9, 10)
	}
	controller := append([]string{in.Command}, spec.Settings.Args...)
	v.Command = v.Launch.command(controller, v.Ports.Pebble)
	if in.IsManager() {
		r.runOnUnitImage(&v)
	}

	var err error
	if v.Files, err = r.files(v, controller); err != nil {
		return v, err
	}
	digest := kube.Digest(toJSON(v.Files))
	v.ConfigMap = in.Base + "-files-" + digest[:10]
	v.PodAnnotations = withoutEmpty(map[string]string{
		certificateAnnotation: pki.Fingerprint(spec.Certificates.Served),
		kindsAnnotation:       strings.Join(r.HandledOptions(in), ","),
		restartAnnotation:     spec.Restart,
		filesAnnotation:       digest,
		imageAnnotation:       v.Image,
	})

	// The image's version is what runs, whichever the CRDs came from.
	v.Version = map[string]string{}
	if _, chosen := cfg.Labels[versionLabel]; !chosen && !in.IsManager() {
		v.Version[versionLabel] = strings.Trim(fit(Version(v.Image)), "-._")
	}
	v.PodLabels = r.labels(in.Component)
	maps.Copy(v.PodLabels, v.Version)
	maps.Copy(v.PodLabels, spec.MeshLabels)
	v.PodLabels[PodLabel] = in.Selector
	return v, nil
}

// files renders what a pod finds in filesDir. Log targets are not among them:
// they can reach a running pod.
func (r Renderer) files(v view, controller []string) (map[string]string, error) {
	files := map[string]string{}
	if v.Launch.HasPebble() {
		layer, err := pebble.NewLayer(controller)
		if err != nil {
			return nil, err
		}
		if files["layer.yaml"], err = layer.YAML(); err != nil {
			return nil, err
		}
		files["identities.yaml"] = "identities: {charm: {access: admin, cert: {pem: " + toJSON(string(v.Certificates.Store.PebbleCert())) + "}}}\n"
	}
	if v.ID == queues.ComponentID {
		text, err := queues.Installation{
			Version: Version(v.Image), WebhookPort: v.Ports.Webhook, MetricsPort: v.Ports.Metrics, HealthPort: v.Ports.Health,
			LeaseName: v.LeaseName, QPS: v.Rates.QPS, Burst: v.Rates.Burst, Kinds: r.Registry.QueuedKinds(r.Config), Spec: r.App.QueueSpec(r.Config),
		}.Configuration()
		files["config.yaml"] = string(text)
		return files, err
	}
	own, err := fs.Glob(r.Registry.files, v.ID+"/files/*")
	if err != nil {
		return nil, err
	}
	for _, file := range own {
		if files[path.Base(file)], err = r.Registry.expand(file, v.options); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// OptionOf returns the word in job-kinds without which a webhook has no handler, if there is one.
func (r Renderer) OptionOf(hook upstream.Webhook) string {
	for _, c := range r.Registry.Components {
		if kind, ok := c.KindOf(hook.Resource()); ok {
			return kind.Option
		}
	}
	return ""
}

// HandledOptions returns the enabled words of job-kinds that a component's new pods handle.
func (r Renderer) HandledOptions(in Instance) []string {
	return slices.DeleteFunc(slices.Clone(r.Config.JobKinds), func(option string) bool {
		return !slices.ContainsFunc(in.Kinds, func(k JobKind) bool { return k.Option == option }) &&
			!slices.ContainsFunc(r.Catalog.Webhooks[in.ID], func(h upstream.Webhook) bool { return r.OptionOf(h) == option })
	})
}

func (r Renderer) webhookSets(in Instance, withheld []string) []webhookSet {
	var sets []webhookSet
	for _, ref := range in.WebhookRefs() {
		sets = append(sets, webhookSet{ref, slices.DeleteFunc(slices.Clone(r.Catalog.Webhooks[in.ID]), func(hook upstream.Webhook) bool {
			option := r.OptionOf(hook)
			return hook.Mutating != (ref.Kind == kube.MutatingWebhooks) || option != "" && (!r.Config.Enabled(option) || slices.Contains(withheld, option))
		})})
	}
	return sets
}
