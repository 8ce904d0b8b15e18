package jobs

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"training-operator/internal/kube"
)

// A Warning is a Kubernetes event of that type.
type Warning struct {
	Object, Reason, Message string
	Time                    time.Time
}

func (c *Cluster) eachWarning(ctx context.Context, namespace string, visit func(about types.UID, w Warning)) error {
	type event struct {
		Metadata       struct{ CreationTimestamp time.Time }
		InvolvedObject struct {
			Kind, Name string
			UID        types.UID
		}
		Reason, Message string
		LastTimestamp   time.Time
		Series          struct{ LastObservedTime time.Time }
	}
	return kube.Search(ctx, c.Client, kube.Event, kube.Selector{Namespace: namespace, Fields: "type=Warning"}, func(e *event) error {
		last := slices.MaxFunc([]time.Time{e.Metadata.CreationTimestamp, e.LastTimestamp, e.Series.LastObservedTime}, time.Time.Compare)
		visit(e.InvolvedObject.UID, Warning{strings.ToLower(e.InvolvedObject.Kind) + " " + e.InvolvedObject.Name, e.Reason, e.Message, last})
		return nil
	})
}

// An inspector judges jobs by their pods and warnings. It reads those once for
// all jobs of a kind, when first needed, and keeps a fixed amount for each job.
type inspector struct {
	*Cluster
	// namespace and name narrow what is read, if set.
	namespace, name string
	// onPod and onChild are set by explain. Without them only causes are kept, not their words.
	onPod   func(*pod, finding)
	onChild func(types.UID)

	// warnings hold the newest that matters for each object.
	warnings map[types.UID]datedFinding
	nodes    *kube.Nodes

	// The rest is about one kind.
	kind          *Kind
	controllerOff bool
	evidence      map[types.NamespacedName]*evidence
	children      map[types.NamespacedName]finding
	restarts      map[types.NamespacedName]wholeRestarts
}

type datedFinding struct {
	finding
	time time.Time
}

func (in *inspector) keep(f finding) finding {
	if in.onPod == nil {
		f.summary, f.remedy, f.pod = "", "", ""
	}
	return f
}

// inspect sets a job's State, Cause and GPUs, and returns the finding behind the cause.
func (in *inspector) inspect(ctx context.Context, j *Job) (finding, error) {
	if in.kind != j.Kind {
		if err := in.readKind(ctx, j.Kind); err != nil {
			return finding{}, err
		}
	}
	key, e := types.NamespacedName{Namespace: j.Namespace, Name: j.Name}, evidence{}
	if known := in.evidence[key]; known != nil {
		e = *known
	}
	// A warning outlives its cause, so it counts only while something is missing.
	if !j.State.Finished() && (e.pods < j.wantedPods || j.reported == "") {
		if err := in.readChildren(ctx); err != nil {
			return finding{}, err
		}
		e.refusal = worse(in.children[key], in.warnings[j.uid].finding)
	}
	absent := in.unserved(j.Kind, j.Namespace)
	if absent.Cause == "" && in.controllerOff {
		absent = in.controllerTrouble(j.Kind.Controller.String() + " has no ready pod")
	}
	j.whole = in.restarts[key]
	j.Restarts = j.whole.made + e.restarts
	j.State, j.GPUs, j.GPUsInUse = j.stateGiven(e), max(j.GPUs, e.gpusWanted), e.gpusInUse
	f := in.judge(*j, e, absent)
	j.Cause = f.Cause
	return f, nil
}

func (in *inspector) readKind(ctx context.Context, kind *Kind) error {
	in.kind, in.evidence, in.children = kind, map[types.NamespacedName]*evidence{}, nil
	controller, err := kube.Get[struct{ Status struct{ ReadyReplicas int } }](ctx, in.Client, kind.Controller.Ref)
	if err != nil {
		return err
	}
	in.controllerOff = controller == nil || controller.Status.ReadyReplicas == 0
	if err := in.readRestarts(ctx); err != nil || kind.PodLabel == "" {
		return err
	}
	return kube.Search(ctx, in.Client, kube.Pod, kind.podSelector(in.namespace, in.name), func(p *pod) error { return in.readPod(ctx, p) })
}

func (in *inspector) readPod(ctx context.Context, p *pod) error {
	key := types.NamespacedName{Namespace: p.Metadata.Namespace, Name: p.Metadata.Labels[in.kind.PodLabel]}
	if in.name != "" && key.Name != in.name {
		return nil
	}
	disruption, err := in.disruptionOf(ctx, p)
	terminating := p.Metadata.DeletionTimestamp != nil
	if err != nil || terminating && disruption.Cause == "" {
		return err
	}
	problem := p.problem(in.Now())
	if problem.Cause == "" && p.settingUp() {
		if err := in.readWarnings(ctx); err != nil {
			return err
		}
		problem = in.warnings[p.Metadata.UID].finding
	}
	if in.evidence[key] == nil {
		in.evidence[key] = &evidence{}
	}
	e := in.evidence[key]
	if e.disruption = worse(e.disruption, in.keep(disruption)); !terminating {
		e.add(p, in.keep(problem), in.Now())
	}
	if in.onPod != nil {
		in.onPod(p, worse(disruption, problem))
	}
	return nil
}

// podSelector selects the pods of a job or, without a name, of all.
func (k *Kind) podSelector(namespace, name string) kube.Selector {
	return kube.Selector{Namespace: namespace, Labels: strings.TrimSuffix(k.label(name)+","+k.PodSelector, ",")}
}

// label selects what belongs to those jobs. A name may be too long for a label.
func (k *Kind) label(name string) string {
	if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
		return k.PodLabel
	}
	return k.PodLabel + "=" + name
}

func (in *inspector) readWarnings(ctx context.Context) error {
	if in.warnings != nil {
		return nil
	}
	in.warnings = map[types.UID]datedFinding{}
	return in.eachWarning(ctx, in.namespace, func(about types.UID, w Warning) {
		if f := worse(setupFailureIn(w), in.refusalIn(w)); f.Cause != "" && !w.Time.Before(in.warnings[about].time) {
			in.warnings[about] = datedFinding{in.keep(f), w.Time}
		}
	})
}

func (in *inspector) readChildren(ctx context.Context) error {
	if in.children != nil {
		return nil
	}
	in.children = map[types.NamespacedName]finding{}
	if err := in.readWarnings(ctx); err != nil || len(in.warnings) == 0 && in.onChild == nil {
		return err
	}
	for _, child := range in.kind.Children {
		selector := kube.Selector{Namespace: in.namespace, Labels: in.kind.label(in.name)}
		if child.SameName {
			selector = Filter{Namespace: in.namespace, Name: in.name}.selector()
		}
		err := kube.Search(ctx, in.Client, child.kind(), selector, func(o *struct{ Metadata objectMeta }) error {
			key := types.NamespacedName{Namespace: o.Metadata.Namespace, Name: o.Metadata.Labels[in.kind.PodLabel]}
			if child.SameName {
				key.Name = o.Metadata.Name
			}
			if f := in.warnings[o.Metadata.UID].finding; f.Cause != "" {
				in.children[key] = worse(in.children[key], f)
			}
			if in.onChild != nil {
				in.onChild(o.Metadata.UID)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
