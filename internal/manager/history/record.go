package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/jobs/explain"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/manager/control"
	"example.com/training-operator/internal/runs"
)

// reconcile updates the run of the job that has a name now, and those of the jobs that had it before.
func (r *recorder) reconcile(ctx context.Context, text string) (again time.Time, err error) {
	key, began := jobKey(text), time.Now()
	pods, err := r.pods.of(key)
	if err != nil {
		return again, err
	}
	current := r.job(key)
	recorded := sets.New[string]()
	if current != nil {
		// The Job controller does the same a second later, so a failure here costs only time.
		_ = r.hurryRestart(ctx, current, pods)
		recorded.Insert(current.runName())
		again, err = r.recordJob(ctx, current, nil, pods)
	}
	if current != nil && current.Finished() {
		r.tell(key, nil)
	}
	for _, j := range r.departures(key) {
		if j.Finished() || r.runs.Get(j.Namespace+"/"+j.runName()) == nil {
			recorded.Insert(j.runName())
			again = r.env.Clock.Now().Add(settleTime)
			if _, failure := r.recordJob(ctx, j, current, pods); failure != nil {
				return again, failure
			}
		}
		r.forgetDeparture(j)
	}
	for stored := range r.runs.with(text) {
		if !recorded.Has(stored.name) {
			err = errors.Join(err, r.recordGone(ctx, stored, current, pods))
		}
	}
	if current == nil {
		r.tell(key, nil)
		r.sightingsOf(key)
		r.listener.forget(key)
	}
	if err == nil && r.pods.forget(key, began) {
		again = kube.Earlier(again, r.env.Clock.Now().Add(graveTime))
	}
	return again, err
}

// fullPause is how often a job without a run looks whether the history has room again.
const fullPause = time.Minute

// recordJob takes a successor for a job that has departed, if another has its name by now.
func (r *recorder) recordJob(ctx context.Context, j, successor *job, pods []*pod) (again time.Time, err error) {
	now, name := r.env.Clock.Now(), j.runName()
	stored := r.runs.Get(j.Namespace + "/" + name)
	run := newRun(j.Namespace, name)
	run.Spec = runs.Job{Kind: j.Kind.Name, Name: j.Name, UID: j.UID, Submitted: runs.Second(j.Created)}
	switch {
	case stored != nil && stored.open == nil && stored.final && j.Finished() && !j.hasHung(pods):
		return again, nil
	case stored != nil:
		if run, err = r.load(ctx, stored); run == nil {
			return again, err
		}
	case j.Finished() && (now.Sub(j.Changed) > r.env.Settings().RunRetention || r.runs.wasDropped(j.Namespace, j.Created)):
		return again, nil
	case r.pruner.full.Load():
		return now.Add(fullPause), nil
	}
	before := encode(run)
	s := r.sceneOf(ctx, run, j, successor, pods)
	undecided := r.advance(run, s)
	sightings := r.sightingsOf(j.key())
	var proven time.Time
	if r.env.Settings().AvoidBadNodes {
		proven = s.suspect(&run.Status, sightings)
	}
	s.waive(&run.Status)
	excused := r.excuse(run, s)
	if successor == nil {
		r.noteSilence(&run.Status, s)
	}
	if again, err = r.describe(ctx, run, s, sightings); err != nil {
		return again, err
	}
	if undecided {
		again = now.Add(time.Second)
	}
	if err := r.save(ctx, run, before); err != nil || r.job(j.key()) == nil || successor != nil {
		return again, err
	}
	if excused > 0 {
		err = r.refund(ctx, j, excused)
	}
	due, failure := r.intervene(ctx, run, s, sightings)
	return kube.Earlier(kube.Earlier(again, proven), due), errors.Join(err, failure)
}

// recordGone is for an open run whose job has been deleted, or is no longer followed.
func (r *recorder) recordGone(ctx context.Context, stored *storedRun, successor *job, pods []*pod) error {
	kind, _, _ := stored.open.job.split()
	isFollowed := r.jobs[kind] != nil
	// Another application of the charm may run that kind.
	if !isFollowed && stored.open.writer != r.writer() {
		return nil
	}
	run, err := r.load(ctx, stored)
	if run == nil {
		return err
	}
	before := encode(run)
	status := &run.Status
	clearQueue(status)
	status.SilentSince = time.Time{}
	if !isFollowed {
		now := runs.Second(cmp.Or(r.lastWatched, status.CountedUntil))
		status.Advance(status.Missing(nil, now))
		if status.EndTime.IsZero() {
			status.EndTime = runs.Later(now, run.Spec.Submitted)
			say(status, runs.Unfollowed, string(explain.NoController), "The job's kind has left the option job-kinds, so the job is no longer followed.", "")
		}
		return r.save(ctx, run, before)
	}
	s := r.sceneOf(ctx, run, nil, successor, pods)
	r.advance(run, s)
	// The message of a finished job was about the pods that it had left.
	switch last := runs.LastEnded(status.Attempts); {
	case status.State == string(jobs.Succeeded):
		say(status, status.State, "", "The job has succeeded.", "")
	case status.State == string(jobs.Failed) && last != nil:
		say(status, status.State, status.Reason, last.Message, "")
	case status.State != string(jobs.Failed):
		say(status, runs.Deleted, "", "The job was deleted before it had finished.", "")
	}
	// Its pods are deleted after it, and the last attempt ends with them.
	if status.EndTime.IsZero() && s.count((*pod).isLive) == 0 {
		status.EndTime = runs.Later(runs.Second(cmp.Or(s.unseenEnd, time.Now())), status.CountedUntil)
	}
	return r.save(ctx, run, before)
}

func (r *recorder) writer() string { return r.env.App.Model + "/" + r.env.App.Name }

// load returns nil for a run that has been deleted since.
func (r *recorder) load(ctx context.Context, stored *storedRun) (*runs.Run, error) {
	cached, _ := r.runs.recent.Get(stored.key())
	manifest, isCached := cached.([]byte)
	if !isCached {
		return kube.Get[runs.Run](ctx, r.env.Client, stored.ref())
	}
	run := &runs.Run{}
	if err := json.Unmarshal(manifest, run); err != nil {
		return nil, err
	}
	return run, nil
}

func (r *recorder) sceneOf(ctx context.Context, run *runs.Run, j, successor *job, pods []*pod) scene {
	s := scene{job: j, now: r.env.Clock.Now()}
	s.pods = slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !p.belongsTo(run.Spec, successor) })
	s.nodes = r.nodesOf(s.pods, run.Status.Attempts)
	s.stop = func(p *pod) (explain.End, bool) { return r.stopOf(j, p) }
	s.log = func(e ending) tail { return r.logs.read(ctx, e) }
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inherited[run.Namespace+"/"+run.Name] || run.Status.State == runs.Unfollowed {
		s.unseenEnd = s.guessEnd(run, r.lastWatched)
	}
	return s
}

// guessEnd returns when pods most likely ended that went while no manager watched.
func (s scene) guessEnd(run *runs.Run, lastWatched time.Time) time.Time {
	known := runs.Later(run.Spec.Submitted, run.Status.CountedUntil)
	if count := len(run.Status.Attempts); count > 0 {
		known = runs.Later(known, run.Status.Attempts[count-1].Start)
	}
	var signs []time.Time
	if j := s.job; j != nil && (j.Finished() || j.Suspended) && !j.Changed.Before(known) {
		signs = append(signs, j.Changed)
	}
	for _, p := range s.pods {
		if p.CreationTimestamp.After(known) {
			signs = append(signs, p.CreationTimestamp.Time)
		}
	}
	if len(signs) > 0 {
		return runs.Second(slices.MinFunc(signs, time.Time.Compare))
	}
	return runs.Second(runs.Later(known, lastWatched))
}

// advance brings the attempts and the account up to date, and reports whether an attempt waits for its reason.
func (r *recorder) advance(run *runs.Run, s scene) (undecided bool) {
	status := &run.Status
	status.Attempts, undecided = s.advance(status.Attempts)
	if count := len(status.Attempts); count > 0 {
		status.Restarts = status.Attempts[count-1].Number - 1
	}
	var holds []runs.Hold
	for _, p := range s.pods {
		if gpus := gpu.OfPod(&p.Spec).Whole; gpus > 0 && p.Spec.NodeName != "" {
			holds = append(holds, runs.Hold{Type: r.typeOf(p.Spec.NodeName, status), GPUs: gpus, From: p.scheduled(), To: p.ended()})
		}
	}
	if !s.unseenEnd.IsZero() {
		holds = append(holds, status.Missing(holds, s.unseenEnd)...)
	}
	status.Advance(holds)
	return undecided
}

// typeOf goes by what the job has held, for a node that has been removed.
func (r *recorder) typeOf(name string, status *runs.Status) string {
	if node := r.env.Nodes.Get(name); node != nil {
		return cmp.Or(node.Labels[r.env.Settings().TypeLabel], runs.UnknownType)
	}
	return cmp.Or(status.MainType(), runs.UnknownType)
}

// describe says what explain-job would.
func (r *recorder) describe(ctx context.Context, run *runs.Run, s scene, sightings []*explain.Sighting) (again time.Time, err error) {
	j, status, settings := s.job, &run.Status, r.env.Settings()
	facts := explain.Facts{Job: j.Job, Sightings: sightings, Nodes: s.nodes, Attempts: status.Attempts}
	facts.SilentSince = status.SilentSince
	facts.Suspects = r.steering.Suspects()
	for _, p := range s.pods {
		if p.gone.IsZero() {
			facts.Pods = append(facts.Pods, p.Pod)
		}
	}
	if j.Kind.JobSet {
		facts.Restarts = r.jobSets.Get(j.Namespace + "/" + j.Name)
	}
	if down := r.controllers.Get(r.env.App.Model + "/" + j.Kind.Controller.Name); down != nil {
		if facts.ControllerOff = s.now.Sub(down.since) >= outagePatience; !facts.ControllerOff {
			again = down.since.Add(outagePatience)
		}
	}
	facts.Wrapper = r.noteWrapper(j, facts.Pods, status)
	if facts.Wait, err = r.describeQueue(ctx, j, status); err != nil {
		return again, err
	}
	cluster := r.cluster
	cluster.Config.LostNodeTimeout = settings.LostNodeTimeout
	answer, err := explain.Judge(ctx, &cluster, facts)
	if err != nil {
		return again, err
	}
	reason := string(answer.Cause)
	switch answer.Cause {
	case explain.None:
		reason = ""
	case explain.WaitsInQueue:
		reason = string(facts.Wait.For)
	}
	say(status, string(answer.State), reason, withoutOthers(answer.Summary, j.Namespace), answer.Remedy)
	if answer.State != jobs.Queued {
		clearWait(status)
	}
	// Only its pods show the GPUs that a job gets from its runtime, or wraps. An elastic job asks for fewer at times.
	status.GPUs = max(status.GPUs, answer.GPUs)
	if j.MinPods > 0 {
		status.GPUs = answer.GPUs
	}
	// No policy kept an older job's owner from writing any name.
	if status.User == "" && !j.Created.Before(settings.Since) {
		status.User = j.user
	}
	if !j.Finished() {
		status.EndTime = time.Time{}
	} else if status.EndTime.IsZero() || !jobs.State(run.Labels[runs.StateLabel]).Finished() {
		status.EndTime = s.finished()
	}
	return kube.Earlier(again, answer.Until), nil
}

// noteWrapper returns the AppWrapper that owns a job, if any. The job is a part of that only while the wrapper counts all its pods.
func (r *recorder) noteWrapper(j *job, pods []*corev1.Pod, status *runs.Status) *jobs.Job {
	kind, name, _ := strings.Cut(j.Owner, " ")
	wrapper := r.job(keyOf(kind, j.Namespace, name))
	if wrapper == nil || len(wrapper.Wraps) == 0 {
		return nil
	}
	if slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return p.Labels[wrapper.Kind.PodLabel] != name }) {
		status.PartOf = ""
	} else if !wrapper.Finished() || !wrapper.Changed.Before(j.Created) {
		status.PartOf = j.Owner
	}
	return &wrapper.Job
}

func say(status *runs.Status, state, reason, summary, remedy string) {
	status.State = state
	status.Reason = reason
	status.Remedy = jobs.Clip(asText(remedy), 1000)
	status.Message = strings.TrimSpace(asText(summary) + " " + status.Remedy)
}

// The limits of one run.
const (
	maxAttempts = 10
	maxRunBytes = 16 << 10
)

// trim drops the attempts after the first, oldest first.
func trim(run *runs.Run) {
	status := &run.Status
	for len(status.Attempts) > maxAttempts || len(status.Attempts) > 3 && len(encode(run)) > maxRunBytes {
		status.Attempts = slices.Delete(status.Attempts, 1, 2)
	}
	for i := 0; i < len(status.Attempts) && len(encode(run)) > maxRunBytes; i++ {
		status.Attempts[i].Nodes = nil
	}
}

func encode(run *runs.Run) []byte {
	// This one entry has the API server keep no record of the fields' managers, which would double a run's size.
	run.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	// A run has no value that JSON lacks.
	manifest, _ := json.Marshal(run)
	return manifest
}

func (r *recorder) save(ctx context.Context, run *runs.Run, before []byte) (err error) {
	run.Labels = labels.Merge(run.Labels, labels.Set{runs.StateLabel: run.Status.State})
	if len(validation.IsValidLabelValue(run.Spec.Name)) == 0 {
		run.Labels[runs.JobLabel] = run.Spec.Name
	}
	delete(run.Labels, runs.HoldsLabel)
	if a := run.Status.Admission; a != nil {
		run.Labels[runs.HoldsLabel] = kube.Digest(a.Scope)
	}
	delete(run.Labels, runs.SilentLabel)
	if !run.Status.SilentSince.IsZero() {
		run.Labels[runs.SilentLabel] = "true"
	}
	labelNodes(run)
	metav1.SetMetaDataAnnotation(&run.ObjectMeta, runs.WriterAnnotation, r.writer())
	trim(run)
	if !bytes.Equal(encode(run), before) {
		err = write(ctx, r.env.Client, run)
	}
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.inherited, run.Namespace+"/"+run.Name)
	}
	return err
}

func write(ctx context.Context, client *kube.Client, run *runs.Run) (err error) {
	var written *metav1.ObjectMeta
	if run.ResourceVersion == "" {
		written, err = client.Create(ctx, runs.Kind, run.Namespace, encode(run))
	} else {
		written, err = client.Update(ctx, runs.Kind.Ref(run.Namespace, run.Name), encode(run))
	}
	switch {
	case err == nil:
		run.ObjectMeta = *written
	case apierrors.IsAlreadyExists(err):
		return control.ErrNotYet
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil
	}
	return err
}
