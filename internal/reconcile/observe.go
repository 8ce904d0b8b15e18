package reconcile

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/internal/kube"
	"training-operator/internal/workload"
)

// An Observation is the cluster as one round of concurrent reads found it. Its
// cost does not grow with the number of jobs, namespaces or other CRDs.
type Observation struct {
	// Components are the enabled ones.
	Components []*Live

	// owned holds what bears the application's labels, and possibly a moment old.
	owned kube.Inventory
	// exact holds what was read by name; a nil entry does not exist.
	exact  kube.Inventory
	served map[kube.Kind]bool
	// sweepable are the CRDs that Juju would delete with the application.
	sweepable kube.Inventory

	mu sync.Mutex
}

// Running returns the components that the charm runs itself.
func (o *Observation) Running() []*Live {
	return slices.DeleteFunc(slices.Clone(o.Components), func(l *Live) bool { return l.Lender != "" })
}

func (o *Observation) component(c *workload.Component) *Live {
	if i := slices.IndexFunc(o.Components, func(l *Live) bool { return l.Component == c }); i >= 0 {
		return o.Components[i]
	}
	return nil
}

// Observe reads the cluster.
func (s *Session) Observe(ctx context.Context) (*Observation, error) {
	if err := s.greet(ctx); err != nil {
		return nil, err
	}
	o := newObservation()
	o.Components = s.enabled()
	group, ctx := errgroup.WithContext(ctx)
	o.listOwned(ctx, group, s.Kube, s.Site())
	group.Go(func() (err error) { o.sweepable, err = listSweepable(ctx, s.Kube, s.Site()); return })
	for _, ref := range legacyRefs(s.Site()) {
		group.Go(func() error { _, err := o.lookUp(ctx, s.Kube, ref); return err })
	}
	for _, live := range o.Components {
		group.Go(func() error {
			return readExact(ctx, s.Kube, o, live.Ref(kube.Secret, live.Secret), &live.secret)
		})
		group.Go(func() error { return readExact(ctx, s.Kube, o, live.Ref(kube.Deployment, live.Base), &live.Deployment) })
		for i, set := range live.WebhookSets {
			group.Go(func() error { return readExact(ctx, s.Kube, o, set.Ref(), &live.Webhooks[i]) })
		}
	}
	group.Go(func() error { return s.readPods(ctx, o.Components) })
	return o, group.Wait()
}

// greet reads the cluster's version, once. Going first, it also opens the one
// connection that concurrent requests then share.
func (s *Session) greet(ctx context.Context) (err error) {
	if s.kubeMinor == 0 {
		s.kubeMinor, err = s.Kube.MinorVersion(ctx)
	}
	return err
}

// enabled returns the components that the options call for, not yet read.
func (s *Session) enabled() []*Live {
	var lives []*Live
	for _, component := range workload.Components {
		if component.Enabled(s.Config) {
			lives = append(lives, &Live{Instance: s.Site().Instance(component), Webhooks: make([]*webhookConfig, len(component.WebhookSets))})
		}
	}
	return lives
}

func newObservation() *Observation {
	return &Observation{owned: kube.Inventory{}, exact: kube.Inventory{}, served: map[kube.Kind]bool{}}
}

func (o *Observation) listOwned(ctx context.Context, group *errgroup.Group, client *kube.Client, site workload.Site) {
	for _, kind := range append([]kube.Kind{kube.CRD}, kube.Managed...) {
		group.Go(func() error {
			found, err := client.ListMeta(ctx, kind, site.Model, site.OwnerSelector())
			o.mu.Lock()
			defer o.mu.Unlock()
			maps.Copy(o.owned, found)
			o.served[kind] = found != nil
			return err
		})
	}
}

// readExact reads a whole object, and notes its metadata.
func readExact[T any, P interface {
	*T
	metav1.ObjectMetaAccessor
}](ctx context.Context, client *kube.Client, o *Observation, ref kube.Ref, into *P) error {
	object, err := kube.Get[T](ctx, client, ref)
	var meta *metav1.ObjectMeta
	if *into = object; object != nil {
		meta, _ = P(object).GetObjectMeta().(*metav1.ObjectMeta)
	}
	o.note(ref, meta)
	return err
}

func (o *Observation) note(ref kube.Ref, meta *metav1.ObjectMeta) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.exact[ref] = meta
}

// known returns the best metadata at hand, and whether it is exact.
func (o *Observation) known(ref kube.Ref) (*metav1.ObjectMeta, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if meta, ok := o.exact[ref]; ok {
		return meta, true
	}
	return o.owned[ref], false
}

// lookUp returns an object's exact metadata, whoever owns it.
func (o *Observation) lookUp(ctx context.Context, client *kube.Client, ref kube.Ref) (*metav1.ObjectMeta, error) {
	if meta, exact := o.known(ref); exact {
		return meta, nil
	}
	meta, err := client.Meta(ctx, ref)
	if err == nil {
		o.note(ref, meta)
	}
	return meta, err
}

func (s *Session) readPods(ctx context.Context, components []*Live) error {
	var selectors []string
	for _, live := range components {
		selectors = append(selectors, live.Selector)
	}
	pods, err := kube.List[corev1.PodList](ctx, s.Kube, kube.Pod, s.Env.Model, workload.PodLabel+" in ("+strings.Join(selectors, ",")+")")
	for _, live := range components {
		live.Pods = slices.DeleteFunc(slices.Clone(pods.Items), func(pod corev1.Pod) bool {
			return pod.Labels[workload.PodLabel] != live.Selector || finished(pod)
		})
	}
	return err
}

// finished picks out pods that will serve no more, even if a lost node keeps them listed.
func finished(pod corev1.Pod) bool {
	if pod.DeletionTimestamp == nil {
		return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	}
	running := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
	return !running || time.Now().After(pod.DeletionTimestamp.Time)
}
