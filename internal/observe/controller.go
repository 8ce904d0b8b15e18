package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/podhealth"
	"example.com/training-operator/internal/snapshot"
)

const (
	// A pod that is slower than this to start has its events read.
	slowStart = 5 * time.Second
	// A crash's first line may be followed by the stack of every goroutine.
	crashLogLines = 400
)

func (o *Observer) readController(ctx context.Context, b *builder, in components.Instance) (*snapshot.Controller, error) {
	w, selector := &snapshot.Controller{}, components.PodLabel+"="+in.Selector
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		w.Deployment, err = readExact[appsv1.Deployment](reading, o, b, in.Ref(kube.Deployment, in.Base))
		return
	})
	group.Go(func() error {
		secret, err := readExact[corev1.Secret](reading, o, b, in.Ref(kube.Secret, in.Secret))
		if secret != nil {
			w.Store = secret.Data
		}
		return err
	})
	group.Go(func() error {
		pods, err := kube.List[corev1.PodList](reading, o.Client, kube.Pod, in.Model, selector)
		w.Listed = pods.Items
		return err
	})
	if in.LeaseName != "" {
		group.Go(func() error { return o.readLeases(reading, in, w) })
	}
	if in.IsManager() {
		group.Go(func() (err error) { w.Report, err = o.readReport(reading, b); return })
		group.Go(func() (err error) { w.Unit, err = o.readUnitImage(reading); return })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	w.Running = slices.DeleteFunc(slices.Clone(w.Listed), stopped)
	w.Pods = slices.DeleteFunc(slices.Clone(w.Running), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	if w.Deployment != nil && !kube.RolledOut(w.Deployment) {
		sets, err := kube.List[appsv1.ReplicaSetList](ctx, o.Client, kube.ReplicaSet, in.Model, selector)
		if err != nil {
			return nil, err
		}
		w.Sets, w.Rollout = sets.Items, podhealth.NewRollout(w.Deployment, sets.Items, w.Running)
	}
	o.explainPods(ctx, w)
	o.compareWithEarlier(in, w)
	return w, nil
}

func (o *Observer) readLeases(ctx context.Context, in components.Instance, w *snapshot.Controller) error {
	leases, err := kube.ListByField[coordinationv1.LeaseList](ctx, o.Client, kube.Lease, "", "metadata.name="+in.LeaseName)
	for i, lease := range leases.Items {
		if lease.Namespace == in.Model {
			w.Lease = &leases.Items[i]
		} else {
			w.OtherLeases = append(w.OtherLeases, lease)
		}
	}
	return err
}

// stopped reports whether a pod will serve no more, even if a lost node keeps it listed.
func stopped(pod corev1.Pod) bool {
	if pod.DeletionTimestamp == nil {
		return kube.Ended(pod.Status.Phase)
	}
	return kube.Container(pod, components.Container).State.Running == nil || time.Now().After(pod.DeletionTimestamp.Time)
}

// explainPods adds the events and logs that say why a pod does not run. They
// only improve a message, so a failure to read them is not reported.
func (o *Observer) explainPods(ctx context.Context, w *snapshot.Controller) {
	w.Logs = map[string]string{}
	for _, pod := range w.Pods {
		if !kube.Ready(pod) && time.Since(pod.CreationTimestamp.Time) > slowStart {
			events, _ := kube.ListByField[corev1.EventList](ctx, o.Client, kube.Event, pod.Namespace, "involvedObject.name="+pod.Name)
			w.Events = append(w.Events, events.Items...)
		}
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if end := kube.LastEnd(c); end != nil && end.ExitCode != 0 && time.Since(end.FinishedAt.Time) < snapshot.CrashMemory {
				w.Logs[pod.Name+"/"+c.Name] = o.crashLog(ctx, pod, c)
			}
		}
	}
}

func (o *Observer) crashLog(ctx context.Context, pod corev1.Pod, c corev1.ContainerStatus) (log string) {
	key := fmt.Sprint(pod.UID, c.Name, kube.LastEnd(c).ContainerID)
	if known, ok := o.logs.Load(key); ok {
		return known.(string)
	}
	// The kubelet's idea of which run is the previous one may be ahead of the pod's status.
	for _, previous := range []bool{c.State.Terminated == nil, c.State.Terminated != nil} {
		text, err := o.Client.PodLog(ctx, kube.Pod.Ref(pod.Namespace, pod.Name), c.Name, previous, crashLogLines)
		if err == nil && kube.LogEndsWith(text, kube.LastEnd(c).Message) {
			log = text
			break
		}
	}
	o.logs.Store(key, log)
	return log
}

// compareWithEarlier adds what only shows from one reading to the next.
func (o *Observer) compareWithEarlier(in components.Instance, w *snapshot.Controller) {
	for _, pod := range w.Listed {
		o.notePod(pod)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	w.Ended = slices.DeleteFunc(slices.Collect(maps.Values(o.ended)), func(pod corev1.Pod) bool { return pod.Labels[components.PodLabel] != in.Selector })
	w.LeaseSince = time.Now()
	w.Draining = map[string]time.Time{}
	for _, pod := range w.Running {
		if pod.DeletionTimestamp == nil {
			continue
		}
		// While no pod is ready, the Service goes on leading to one that is shutting down.
		if len(w.ReadyPods()) == 0 {
			o.deleted[pod.UID] = time.Now()
		}
		w.Draining[pod.Name] = o.deleted[pod.UID]
	}
	if last := o.earlier[in.ID]; last != nil && w.Lease != nil && last.Lease != nil {
		same := w.Lease.Spec.RenewTime.Equal(last.Lease.Spec.RenewTime)
		if w.LeaseRenewed = last.LeaseRenewed || !same; same {
			w.LeaseSince = last.LeaseSince
		}
	}
	if o.earlier == nil {
		o.earlier = map[string]*snapshot.Controller{}
	}
	o.earlier[in.ID] = w
}

// notePod remembers when a pod's deletion was first seen, and a pod whose controller the kubelet reports as ended for good.
func (o *Observer) notePod(pod corev1.Pod) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ended == nil {
		o.ended, o.deleted = map[string]corev1.Pod{}, map[types.UID]time.Time{}
	}
	if pod.DeletionTimestamp != nil && o.deleted[pod.UID].IsZero() {
		o.deleted[pod.UID] = time.Now()
	}
	final := pod.DeletionTimestamp != nil || kube.Ended(pod.Status.Phase)
	// A container in an unknown state is on a node that is out of touch.
	if end := kube.Container(pod, components.Container).State.Terminated; !final || end == nil || end.Reason == "ContainerStatusUnknown" {
		return
	}
	o.ended[pod.Name] = pod
}

// WatchPods signals each change to the controllers' pods until ctx ends. It also
// catches a pod's last status, which is listed too briefly for a poll to see.
// If it fails, the Lease of a pod that has ended is left to expire.
func (o *Observer) WatchPods(ctx context.Context, changed chan<- struct{}) {
	pods := kube.Selection{Kind: kube.Pod, Namespace: o.App.Model, Labels: components.PodLabel}
	for ctx.Err() == nil {
		// From version 0, the watch starts with the pods that exist.
		_ = kube.Follow(ctx, o.Client, pods, "0", func(event watch.EventType, pod corev1.Pod) {
			if event == watch.Bookmark {
				return
			}
			o.notePod(pod)
			select {
			case changed <- struct{}{}:
			default:
			}
		})
		_ = kube.Sleep(ctx, time.Second)
	}
}

// Refresh returns a snapshot like s in which the components are read
// again, and whether anything about them has changed.
func (o *Observer) Refresh(ctx context.Context, s *snapshot.Snapshot, components []string) (*snapshot.Snapshot, bool) {
	var lookups []snapshot.Lookup
	for _, id := range components {
		lookups = append(lookups, snapshot.Lookup{Query: snapshot.Query{Topic: snapshot.ControllerOf, Component: id}})
	}
	now := time.Now()
	next := o.Answer(ctx, s, lookups)
	next.Time = now
	return next, slices.ContainsFunc(components, func(id string) bool { return version(s.Controller(id)) != version(next.Controller(id)) })
}

func version(w *snapshot.Controller) string {
	if w == nil || w.Deployment == nil {
		return ""
	}
	text := fmt.Sprint(w.Deployment.ResourceVersion, w.Holder(), len(w.Ended))
	if w.Report != nil {
		text += w.Report.Settings + w.Report.Failure
	}
	for _, pod := range w.Listed {
		text += " " + pod.ResourceVersion
	}
	return text
}
