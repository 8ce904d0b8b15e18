package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/distribution/reference"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"training-operator/internal/kube"
)

const smokeLabel = kube.Prefix + "smoke-test"

// SmokeOptions are the parameters of smoke-test.
type SmokeOptions struct {
	Kind, Namespace, Image string
	// Timeout is in seconds.
	Timeout int
}

// A SmokeResult says how one kind's job went.
type SmokeResult struct {
	Kind            *Kind
	Namespace, Name string
	// These count from the submission. They are zero if it never got that far.
	Admitted, Scheduled, Succeeded time.Duration
	// Err is nil if the job succeeded and was deleted.
	Err error
	// Explanation is set if the job was created and did not succeed.
	Explanation *Explanation
}

// SmokeTest runs one job of each enabled kind to its end, all at once, and deletes them.
func (c *Cluster) SmokeTest(ctx context.Context, o SmokeOptions) ([]SmokeResult, error) {
	q, err := c.parse(Filter{Kind: o.Kind, Namespace: o.Namespace})
	if err != nil {
		return nil, err
	}
	o.Namespace, o.Image = q.Namespace, strings.TrimSpace(o.Image)
	if _, err := reference.ParseNormalizedNamed(o.Image); o.Image != "" && err != nil {
		return nil, fmt.Errorf("invalid image %.80q: %w; want a reference such as docker.io/library/busybox:1.36", o.Image, err)
	}
	kinds := slices.DeleteFunc(slices.Clone(q.kinds), func(k *Kind) bool { return !k.Enabled })
	if len(kinds) == 0 {
		return nil, fmt.Errorf("%s is not enabled; run: %s", q.kinds[0].Option, c.enableCommand(q.kinds[0]))
	}
	if err := c.requireNamespace(ctx, o.Namespace); err != nil {
		return nil, err
	}
	results := make([]SmokeResult, len(kinds))
	var group sync.WaitGroup
	for i, kind := range kinds {
		group.Go(func() { results[i] = c.smokeKind(ctx, kind, o) })
	}
	group.Wait()
	return results, nil
}

func (c *Cluster) smokeKind(ctx context.Context, kind *Kind, o SmokeOptions) SmokeResult {
	deadline := time.Now().Add(time.Duration(o.Timeout) * time.Second)
	chosen := cmp.Or(o.Namespace, kind.WatchNamespace)
	r := c.smoke(ctx, kind, cmp.Or(chosen, c.Model), o.Image, deadline)
	// The operator adds containers that a restricted model refuses, which says nothing of users' namespaces.
	if chosen == "" && r.Explanation != nil && r.Explanation.Cause == PodSecurity {
		r = c.smoke(ctx, kind, metav1.NamespaceDefault, o.Image, deadline)
	}
	return r
}

func (c *Cluster) smoke(ctx context.Context, kind *Kind, namespace, image string, deadline time.Time) SmokeResult {
	r := SmokeResult{Kind: kind, Namespace: namespace, Name: "smoke-test-" + strings.ToLower(rand.Text()[:10])}
	if f := c.unserved(kind, namespace); f.Cause != "" {
		r.Err = fmt.Errorf("%s. %s", f.summary, f.remedy)
		return r
	}
	ref := kind.Ref(namespace, r.Name)
	manifest, err := c.smokeJob(ctx, kind, ref, image)
	if err != nil {
		r.Err = err
		return r
	}
	c.Progress(ctx, "running "+ref.String())
	began := time.Now()
	// A request that is sent again finds the job that its first try created.
	if r.Err = c.Client.CreateJob(ctx, ref, manifest); r.Err == nil || apierrors.IsAlreadyExists(r.Err) {
		r.Admitted = time.Since(began)
		r.Err = c.awaitEnd(ctx, &r, began, deadline)
	}
	// Even a create that timed out may have been stored.
	r.Err = errors.Join(r.Err, c.deleteSmokeJob(context.WithoutCancel(ctx), ref))
	return r
}

// transient are the causes that may pass by themselves, as when a node is being added.
var transient = []Cause{None, Unschedulable, WaitsInQueue, WaitsForResume, Init, NoController}

func (c *Cluster) awaitEnd(ctx context.Context, r *SmokeResult, began, deadline time.Time) error {
	for {
		j, err := c.get(ctx, r.Kind, r.Namespace, r.Name)
		if j == nil {
			return cmp.Or(err, errors.New("someone deleted the job"))
		}
		x, err := c.explain(ctx, *j)
		if err != nil {
			return err
		}
		if r.Scheduled == 0 && slices.ContainsFunc(x.Pods, func(p Pod) bool { return p.Node != "" }) {
			r.Scheduled = time.Since(began)
		}
		switch {
		case x.State == Succeeded:
			r.Succeeded = time.Since(began)
			return nil
		case x.State == Failed || !slices.Contains(transient, x.Cause):
			r.Explanation = x
			return errors.New(x.Summary)
		case time.Now().After(deadline):
			r.Explanation = x
			return fmt.Errorf("timed out. %s", x.Summary)
		}
		// Quick jobs are timed closely, and slow ones cost few requests.
		if err := kube.Sleep(ctx, min(300*time.Millisecond+time.Since(began)/10, 3*time.Second)); err != nil {
			return err
		}
	}
}

func (c *Cluster) deleteSmokeJob(ctx context.Context, ref kube.Ref) error {
	meta, err := c.Client.Meta(ctx, ref)
	if meta != nil && meta.Labels[smokeLabel] == c.App {
		err = c.Client.DeleteJob(ctx, ref, metav1.Preconditions{UID: &meta.UID})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("%s may be left behind: %w", ref, err)
	}
	return nil
}

// smokeData is what a kind's SmokeTest template may use.
type smokeData struct {
	*Kind
	Metadata metav1.ObjectMeta
	// Pod has one container, Main, named as the kind wants.
	Pod  corev1.PodTemplateSpec
	Main corev1.Container
	// Runtime finds a ClusterTrainingRuntime.
	Runtime func() (string, error)
}

func (c *Cluster) smokeJob(ctx context.Context, kind *Kind, ref kube.Ref, image string) ([]byte, error) {
	if kind.SmokeTest == "" {
		return nil, errors.New("the charm has no test job of this kind")
	}
	controller, err := kube.Get[appsv1.Deployment](ctx, c.Client, kind.Controller.Ref)
	if controller == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s does not exist; run the diagnose action", kind.Controller))
	}
	pod := smokePod(kind, controller.Spec.Template.Spec, ref.Namespace, image)
	text, err := render(kind.SmokeTest, smokeData{
		Kind: kind, Pod: pod, Main: pod.Spec.Containers[0],
		Metadata: metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace, Labels: map[string]string{smokeLabel: c.App}},
		Runtime:  func() (string, error) { return c.plainRuntime(ctx) },
	})
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON([]byte(text))
}

// smokePod meets the restricted Pod Security profile and any quota. By default
// it runs the controller's own image, which even an air-gapped cluster has.
func smokePod(kind *Kind, controller corev1.PodSpec, namespace, image string) corev1.PodTemplateSpec {
	own := controller.Containers[max(0, slices.IndexFunc(controller.Containers, func(c corev1.Container) bool { return c.Name == kind.Controller.Container }))]
	main := corev1.Container{
		Name: cmp.Or(kind.Container, "main"), Image: cmp.Or(image, own.Image), Command: []string{"true"},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("10m"), "memory": resource.MustParse("64Mi")},
			Limits:   corev1.ResourceList{"cpu": resource.MustParse("500m"), "memory": resource.MustParse("256Mi")},
		},
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(65532)), AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	if main.Image == own.Image {
		// It may have no shell and no other program.
		main.Command = []string{kind.Controller.Command, "--help"}
	}
	// A mesh's sidecar would keep the pod from ending.
	pod := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"sidecar.istio.io/inject": "false"}}}
	if namespace == kind.Controller.Namespace {
		pod.Spec.ImagePullSecrets = controller.ImagePullSecrets
		if own.SecurityContext != nil && own.SecurityContext.RunAsUser != nil {
			// The namespace may allow only a range of users.
			main.SecurityContext.RunAsUser = own.SecurityContext.RunAsUser
		}
	}
	pod.Spec.Containers = []corev1.Container{main}
	return pod
}

// plainRuntime finds a runtime that runs nothing but the job's own container.
func (c *Cluster) plainRuntime(ctx context.Context) (name string, err error) {
	type runtime struct {
		Metadata objectMeta
		Spec     struct {
			Template struct {
				Spec struct{ ReplicatedJobs []struct{ Name string } }
			}
		}
	}
	err = kube.Search(ctx, c.Client, runtimeKind, kube.Selector{}, func(r *runtime) error {
		jobs := r.Spec.Template.Spec.ReplicatedJobs
		if len(jobs) == 1 && jobs[0].Name == nodeName && (name == "" || r.Metadata.Name == usualRuntime) {
			name = r.Metadata.Name
		}
		return nil
	})
	if err == nil && name == "" {
		err = fmt.Errorf("no ClusterTrainingRuntime runs a plain container; add %s to the trainer-runtimes option", usualRuntime)
	}
	return name, err
}

func render(text string, data any) (string, error) {
	t, err := template.New("").Funcs(template.FuncMap{
		"join": strings.Join,
		"json": func(value any) (string, error) {
			encoded, err := json.Marshal(value)
			return string(encoded), err
		},
	}).Parse(text)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = t.Execute(&out, data)
	if failed, ok := errors.AsType[template.ExecError](err); ok {
		// A function's own error is worded for the user; its place in the template is not.
		err = cmp.Or(errors.Unwrap(failed.Err), err)
	}
	return out.String(), err
}
