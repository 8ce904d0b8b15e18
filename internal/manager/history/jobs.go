package history

import (
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/training-operator/internal/components"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
)

// A job is what is kept of one.
type job struct {
	jobs.Job
	user, hangTimeout string
}

func (j *job) ref() kube.Job { return kube.Job{Ref: j.Ref(), UID: j.UID} }

func (j *job) key() jobKey { return keyOf(j.Kind.Name, j.Namespace, j.Name) }

func (j *job) runName() string { return runs.Name(j.Name, j.UID) }

// waits reports whether it is for Kueue to start it.
func (j *job) waits() bool { return j.Suspended && j.Queue != "" && !j.Finished() }

func jobOf(kind *jobs.Kind) func(*jobs.Object) *job {
	return func(o *jobs.Object) *job {
		j := &job{Job: o.Job(kind), user: jobs.Clip(o.Annotations[runs.UserAnnotation], 253)}
		// The label alone must not keep a job that runs out of the totals.
		if _, isProbe := o.Labels[components.ProbeLabel]; isProbe && j.Suspended {
			return nil
		}
		j.hangTimeout = jobs.Clip(strings.TrimSpace(o.Annotations[jobs.HangAnnotation]), 100)
		j.ResourceVersion = ""
		j.Failure = jobs.Clip(j.Failure, 1000)
		return j
	}
}

func (r *recorder) allJobs() iter.Seq[*job] {
	return func(yield func(*job) bool) {
		for _, kind := range r.jobs {
			for j := range kind.All() {
				if !yield(j) {
					return
				}
			}
		}
	}
}

func (r *recorder) job(key jobKey) *job {
	kind, namespace, name := key.split()
	if r.jobs[kind] == nil {
		return nil
	}
	return r.jobs[kind].Get(namespace + "/" + name)
}

func (r *recorder) noteDeparture(j *job) {
	if j == nil {
		return
	}
	if current := r.job(j.key()); current != nil && current.UID == j.UID {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(r.departed[j.key()]), func(other *job) bool { return other.UID == j.UID })
	r.departed[j.key()] = append(others, j)
}

func (r *recorder) departures(key jobKey) []*job {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.departed[key]
}

func (r *recorder) forgetDeparture(j *job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.departed[j.key()] = slices.DeleteFunc(slices.Clone(r.departed[j.key()]), func(other *job) bool { return other == j })
	if len(r.departed[j.key()]) == 0 {
		delete(r.departed, j.key())
	}
}

// A sighting is a warning about a job, its pods, or what stands between them.
type sighting struct {
	*explain.Sighting
	namespace string
}

func sightingOf(e *corev1.Event) *sighting {
	if s := explain.SightingOf(e); s != nil {
		return &sighting{s, e.Namespace}
	}
	return nil
}

func (r *recorder) noteSighting(key string, s *sighting, changed func(jobKey)) {
	if s == nil {
		return
	}
	for _, j := range r.jobsOf(s) {
		r.mu.Lock()
		if !slices.Contains(r.sighted[j], key) {
			r.sighted[j] = append(r.sighted[j], key)
		}
		r.mu.Unlock()
		changed(j)
	}
}

func (r *recorder) jobsOf(s *sighting) (keys []jobKey) {
	about := s.About
	switch about.Kind {
	case kube.Pod.Name:
		return r.pods.jobsOf(s.namespace + "/" + about.Name)
	case explain.JobSetKind.Name, kube.BatchJob.Name:
		// A JobSet has its TrainJob's name, and its Jobs' names start with that.
		for name := about.Name; name != ""; name = name[:max(strings.LastIndex(name, "-"), 0)] {
			for _, kind := range r.cluster.Kinds {
				if key := keyOf(kind.Name, s.namespace, name); kind.JobSet && r.job(key) != nil {
					return []jobKey{key}
				}
			}
		}
		return nil
	}
	if key := keyOf(about.Kind, s.namespace, about.Name); r.job(key) != nil {
		return []jobKey{key}
	}
	return nil
}

// sightingsOf forgets those whose Event has gone.
func (r *recorder) sightingsOf(key jobKey) (all []*explain.Sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var kept []string
	for _, event := range r.sighted[key] {
		if s := r.sightings.Get(event); s != nil {
			kept = append(kept, event)
			all = append(all, s.Sighting)
		}
	}
	slices.Sort(kept)
	r.sighted[key] = kept
	if kept == nil || r.job(key) == nil {
		delete(r.sighted, key)
	}
	return all
}
