// Package convert turns jobs of the v1 operator into TrainJobs, and stores nothing.
package convert

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"example.com/training-operator/internal/jobs"
	"example.com/training-operator/internal/kube"
	"example.com/training-operator/internal/runs"
)

// What Trainer v2 and its runtimes fix.
const (
	nodeName   = "node"
	indexField = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
)

var (
	trainJobKind = kube.Kind{Group: "trainer.kubeflow.org", Version: "v1alpha1", Name: "TrainJob", Resource: "trainjobs", Namespaced: true}

	// patchable are the fields of a pod that a TrainJob's runtimePatches can set.
	patchable = []string{
		"affinity", "imagePullSecrets", "nodeSelector", "schedulerName", "schedulingGates", "securityContext",
		"serviceAccountName", "terminationGracePeriodSeconds", "tolerations", "volumes",
	}
	// program are the fields of a container in which all nodes must agree.
	program = []string{"image", "command", "args", "env", "envFrom", "workingDir"}
	// bookkeeping are the fields of metadata that the API server fills in.
	bookkeeping = []string{"uid", "resourceVersion", "generation", "generateName", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields"}
)

// advice says, by a field's name, what to do about its loss.
var advice = map[string]string{
	"backoffLimit":            "set backoffLimit or failurePolicy in a runtime of your own",
	"cleanPodPolicy":          "a TrainJob keeps its finished pods",
	"elasticPolicy":           "a TrainJob has a fixed number of nodes",
	"finalizers":              "they belong to the old job's controllers",
	"nprocPerNode":            "numProcPerNode takes only a number",
	"ownerReferences":         "the owner knows only the old job",
	"ports":                   "nodes reach one another on any port without it",
	"restartPolicy":           "a TrainJob's containers restart on failure, unless its runtime says otherwise",
	"schedulingPolicy":        "set podGroupPolicy in a runtime of your own",
	"ttlSecondsAfterFinished": "a TrainJob stays until it is deleted; see prune-jobs",
	"successPolicy":           "a TrainJob succeeds when all its nodes have",
}

// A Conversion is a job as a TrainJob.
type Conversion struct {
	Job jobs.ID
	// Obstacle says why no TrainJob is equivalent, or why a dry run refused it.
	Obstacle string
	Manifest string `result:"manifest"`
	// Losses are the job's fields that the TrainJob lacks.
	Losses []Loss `result:"not-converted"`
	// Notes are differences that belong to no field, one to a line.
	Notes string `result:"notes,omitempty"`
	// Checked is set if a dry run accepted it. Unchecked says why there was none.
	Checked   bool   `result:"checked"`
	Unchecked string `result:"message,omitempty"`

	trainJob object
}

func (c *Conversion) note(text string) { c.Notes = strings.TrimSpace(c.Notes + "\n" + text) }

// A Loss is a field that was not carried over.
type Loss struct{ Field, Why string }

// A converter takes out of a job each field that it carries over. What is
// then left is lost, so a field that it has never heard of is reported too.
type converter struct {
	Conversion
	kind  *jobs.Kind
	rules *jobs.Mapping
	name  string
}

// convert consumes job.
func convert(kind *jobs.Kind, job object) (*Conversion, error) {
	c := &converter{kind: kind, rules: kind.Conversion}
	if c.rules.Impossible != "" {
		return &Conversion{Obstacle: c.rules.Impossible}, nil
	}
	c.undoQueueing(job)
	spec := kube.Field[object](job, "spec")
	oneRole := len(kube.Field[object](spec, kind.ReplicaField)) == 1
	role, nodes, obstacle := c.mergeRoles(kube.Field[object](spec, kind.ReplicaField))
	if obstacle != "" {
		return &Conversion{Obstacle: obstacle}, nil
	}
	metadata := c.metadata(kube.Field[object](job, "metadata"))
	trainer := object{"numNodes": nodes}
	newSpec := object{"runtimeRef": object{"name": c.rules.Runtime}, "trainer": trainer}
	takeRunPolicy(kube.Field[object](spec, "runPolicy"), newSpec)

	facts := envFacts{Name: c.name, Namespace: fmt.Sprint(metadata["namespace"]), Nodes: nodes, Processes: nodes, Elastic: spec["elasticPolicy"] != nil}
	if perNode := takeProcesses(spec); perNode > 0 {
		trainer["numProcPerNode"], facts.Processes = perNode, nodes*perNode
	}
	if err := c.takeRole(role, facts, newSpec); err != nil {
		return nil, err
	}
	c.keepProcesses(trainer)
	c.checkLabels("spec", newSpec, oneRole)
	for _, field := range []string{"apiVersion", "kind", "status"} {
		delete(job, field)
	}
	c.loseAll("", job)

	c.trainJob = object{"apiVersion": trainJobKind.APIVersion(), "kind": trainJobKind.Name, "metadata": metadata, "spec": newSpec}
	jobs.RedactManifest("", c.trainJob, func(path string) {
		c.lose(path, "it looks like a credential, so the manifest has "+jobs.Hidden+" there; put it back, best from a Secret")
	})
	slices.SortStableFunc(c.Losses, func(a, b Loss) int { return strings.Compare(a.Field, b.Field) })
	c.note(defaultsNote)
	c.note(c.rules.Note)
	for _, role := range c.rules.Roles {
		if host := c.name + "-" + strings.ToLower(role) + "-"; strings.Contains(fmt.Sprint(newSpec), host) {
			c.note(fmt.Sprintf("The job names hosts like %s0, which a TrainJob lacks. Its first node is %s.", host, facts.Host(0)))
		}
	}
	return &c.Conversion, nil
}

type role struct {
	path string
	spec object
}

// mergeRoles takes all roles, and returns the one that stands for every node:
// the last, since workers outnumber their master.
func (c *converter) mergeRoles(specs object) (chosen role, nodes int64, obstacle string) {
	rank := func(name string) int {
		return slices.IndexFunc(c.rules.Roles, func(known string) bool { return strings.EqualFold(known, name) })
	}
	var roles []role
	for _, name := range slices.SortedFunc(maps.Keys(specs), func(a, b string) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a, b)) }) {
		r := role{"spec." + c.kind.ReplicaField + "." + name, kube.Field[object](specs, name)}
		delete(specs, name)
		replicas, given := take[int64](r.spec, "replicas")
		switch {
		case given && replicas <= 0:
			c.lose(r.path, "it has no replicas")
			continue
		case rank(name) < 0:
			return role{}, 0, fmt.Sprintf("the role %s has no place among a TrainJob's nodes, which are all alike", name)
		case c.mainContainer(r) == nil:
			return role{}, 0, fmt.Sprintf("the role %s has no container named %s", name, c.kind.Container)
		}
		// It is what a TrainJob does anyway.
		takeIf(r.spec, "restartPolicy", "OnFailure")
		nodes += max(replicas, 1)
		roles = append(roles, r)
	}
	if len(roles) == 0 {
		return role{}, 0, "the job has no replicas"
	}
	chosen = roles[len(roles)-1]
	for _, other := range roles[:len(roles)-1] {
		for _, field := range program {
			if !reflect.DeepEqual(c.mainContainer(other)[field], c.mainContainer(chosen)[field]) {
				return role{}, 0, fmt.Sprintf("its roles differ in %s, and a TrainJob's nodes are all alike; let the program choose by its rank", field)
			}
		}
		for _, field := range differences(other.path, other.spec, chosen.spec) {
			c.lose(field, "all nodes are alike, and follow "+chosen.path)
		}
	}
	return chosen, nodes, ""
}

func (c *converter) mainContainer(r role) object {
	for _, container := range kube.Items(r.spec, "template", "spec", "containers") {
		if container["name"] == c.kind.Container {
			return container
		}
	}
	return nil
}

func (c *converter) metadata(old object) object {
	for _, field := range bookkeeping {
		delete(old, field)
	}
	// These describe the old object, not the job.
	delete(kube.Field[object](old, "annotations"), "kubectl.kubernetes.io/last-applied-configuration")
	delete(kube.Field[object](old, "annotations"), jobs.SuspendedAnnotation)
	delete(kube.Field[object](old, "annotations"), runs.UserAnnotation)
	c.name, _ = old["name"].(string)
	return move(old, object{}, "name", "namespace", "labels", "annotations")
}

func takeRunPolicy(policy, spec object) {
	// Each of these values is what a TrainJob does anyway.
	takeIf(policy, "suspend", false)
	takeIf(policy, "cleanPodPolicy", "None")
	takeIf(policy, "cleanPodPolicy", "Running")
	takeIf(policy, "managedBy", "kubeflow.org/training-operator")
	move(policy, spec, "suspend", "activeDeadlineSeconds", "managedBy")
}

// takeProcesses returns the processes per node, or 0 to let the runtime choose.
func takeProcesses(spec object) int64 {
	takeIf(spec, "nprocPerNode", "auto")
	text, _ := spec["nprocPerNode"].(string)
	if count, err := strconv.ParseInt(text, 10, 32); err == nil && count > 0 {
		delete(spec, "nprocPerNode")
		return count
	}
	count, _ := take[int64](kube.Field[object](spec, "elasticPolicy"), "nProcPerNode")
	return count
}

func (c *converter) takeRole(r role, facts envFacts, spec object) error {
	pod, main, trainer := kube.Field[object](r.spec, "template", "spec"), c.mainContainer(r), kube.Field[object](spec, "trainer")
	mainPath := fmt.Sprintf("%s.template.spec.containers[%s]", r.path, c.kind.Container)
	for _, other := range kube.Items(pod, "containers") {
		if other["name"] != c.kind.Container {
			c.lose(fmt.Sprintf("%s.template.spec.containers[%v]", r.path, other["name"]), ownRuntime)
		}
	}
	delete(pod, "containers")
	delete(main, "name")
	move(main, trainer, "image", "command", "args")
	if resources := move(kube.Field[object](main, "resources"), object{}, "requests", "limits"); len(resources) > 0 {
		trainer["resourcesPerNode"] = resources
	}
	facts.Port = c.takePort(main)
	env, err := c.takeEnv(main, mainPath, facts)
	if err != nil {
		return err
	}
	trainer["env"] = env

	podPatch := move(pod, object{}, patchable...)
	if patch := move(main, object{}, "volumeMounts", "securityContext"); len(patch) > 0 {
		patch["name"] = nodeName
		podPatch["containers"] = []any{patch}
	}
	template := move(object{"metadata": move(kube.Field[object](r.spec, "template", "metadata"), object{}, "labels", "annotations"), "spec": podPatch}, object{}, "metadata", "spec")
	if len(template) > 0 {
		replicated := []any{object{"name": nodeName, "template": object{"spec": object{"template": template}}}}
		spec["runtimePatches"] = []any{object{
			"manager": kube.Prefix + "convert-job", "trainingRuntimeSpec": object{"template": object{"spec": object{"replicatedJobs": replicated}}},
		}}
	}
	c.loseAll(mainPath, main)
	c.loseAll(r.path, r.spec)
	return nil
}

// takePort returns the port on which ranks meet. The variables carry it over.
func (c *converter) takePort(container object) int64 {
	number := c.rules.Port
	ports, _ := take[[]any](container, "ports")
	container["ports"] = slices.DeleteFunc(ports, func(entry any) bool {
		port, _ := entry.(object)
		given, ok := port["containerPort"].(int64)
		if !ok || port["name"] != c.rules.PortName {
			return false
		}
		number = given
		takeIf(port, "protocol", "TCP")
		return len(port) == 2
	})
	return number
}

// envFacts are what the templates of a conversion's variables may use.
type envFacts struct {
	Name, Namespace        string
	Nodes, Processes, Port int64
	Elastic                bool
}

// Host returns a node's name in DNS.
func (f envFacts) Host(index int64) string {
	return fmt.Sprintf("%s-%s-0-%d.%[1]s", f.Name, nodeName, index)
}

// Hosts returns the nodes from an index on, each with a suffix. No variable could hold more than its bound.
func (f envFacts) Hosts(from int64, suffix string) (hosts []string) {
	for i := from; i < min(f.Nodes, 1<<14); i++ {
		hosts = append(hosts, f.Host(i)+suffix)
	}
	return hosts
}

// takeEnv returns the job's variables, and after them those that the v1
// operator would have added, so that the program need not change.
func (c *converter) takeEnv(container object, path string, facts envFacts) ([]any, error) {
	added := []any{object{"name": c.rules.RankEnv, "valueFrom": object{"fieldRef": object{"fieldPath": indexField}}}}
	taken := append([]string{c.rules.RankEnv}, c.rules.ReservedEnv...)
	for _, name := range slices.Sorted(maps.Keys(c.rules.Env)) {
		value, err := jobs.Render(c.rules.Env[name], facts)
		if err != nil {
			return nil, fmt.Errorf("cannot work out %s: %w", name, err)
		}
		if value != "" {
			added, taken = append(added, object{"name": name, "value": value}), append(taken, name)
		}
	}
	own, _ := take[[]any](container, "env")
	own = slices.DeleteFunc(own, func(entry any) bool {
		variable, _ := entry.(object)
		name, _ := variable["name"].(string)
		replaced := slices.Contains(taken, name)
		if replaced && !slices.ContainsFunc(added, func(a any) bool { return reflect.DeepEqual(a, entry) }) {
			c.lose(fmt.Sprintf("%s.env[%s]", path, name), "it is set for each node")
		}
		return replaced
	})
	return append(own, added...), nil
}

const ownRuntime = "a TrainJob cannot set it; put it in a runtime of your own"

func (c *converter) lose(field, why string) { c.Losses = append(c.Losses, Loss{field, why}) }

// groups only hold other fields, whose losses are named one by one.
var groups = []string{"metadata", "spec", "template", "runPolicy", "resources"}

// loseAll reports every field that is left in an object.
func (c *converter) loseAll(path string, left object) {
	for name, value := range left {
		field := strings.TrimPrefix(path+"."+name, ".")
		if group, ok := value.(object); ok && slices.Contains(groups, name) {
			c.loseAll(field, group)
		} else if !kube.IsEmpty(value) {
			c.lose(field, cmp.Or(advice[name], ownRuntime))
		}
	}
}
