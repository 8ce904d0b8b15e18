package queues

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/training-operator/internal/gpu"
	"example.com/training-operator/internal/input"
)

// Form describes the option in a message.
const Form = "YAML such as {research: {namespaces: [team-a], quota: {cpu: 64, nvidia.com/gpu: 8}, borrow: true}}"

// A Queue is one entry of the option queues.
type Queue struct {
	Name string
	// Namespaces are names, or patterns with *.
	Namespaces []string
	// A resource is in Quota, or else in Types with its types in order of preference.
	Quota Amounts
	Types map[string][]TypeQuota `json:",omitempty"`

	Borrow bool
	// BorrowCaps bound what it takes beyond its own, of the resources named there.
	BorrowCaps Amounts            `json:",omitempty"`
	Weight     *resource.Quantity `json:",omitempty"`
	MaxTime    time.Duration      `json:",omitempty"`
	Hold       bool               `json:",omitempty"`
	// Strict refuses the kinds of job that Kueue cannot queue.
	Strict bool `json:",omitempty"`
	// Preempt lets a job stop its own queue's jobs of lower priority.
	Preempt bool `json:",omitempty"`
	// Requeue is how often a job that reaches MaxTime is queued again.
	Requeue int `json:",omitempty"`
	// PodsBypass lets the pods of no queued job start without waiting.
	PodsBypass bool `json:",omitempty"`
}

// A TypeQuota is a queue's share of one type of GPU.
type TypeQuota struct {
	Type   string
	Amount resource.Quantity
}

// Parser reads the option, and returns the entries in order of name. Jobs in the exempt namespaces are never queued.
func Parser(exempt []string) func(string) ([]Queue, error) {
	return func(text string) ([]Queue, error) {
		entries, err := input.Entries(text, "queues")
		if err != nil {
			return nil, err
		}
		var all []Queue
		queueOf := map[string]string{}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			// It is also the value of a label on every pod that the queue admits.
			if len(validation.IsDNS1123Label(name)) > 0 {
				return nil, fmt.Errorf("%s is not a name of up to 63 lower-case letters, digits and hyphens", input.Quote(name))
			}
			q := Queue{Name: name}
			if err := q.read(entries[name]); err != nil {
				return nil, fmt.Errorf("in queue %s, %w", name, err)
			}
			for _, namespace := range q.Namespaces {
				if slices.Contains(exempt, namespace) {
					return nil, fmt.Errorf("queue %s names namespace %s, whose jobs are never queued", name, namespace)
				} else if other := queueOf[namespace]; other != "" {
					return nil, fmt.Errorf("namespace %s is in both %s and %s", namespace, other, name)
				}
				queueOf[namespace] = name
			}
			all = append(all, q)
		}
		return all, nil
	}
}

func (q *Queue) read(node yaml.Node) error {
	readers := map[string]func(yaml.Node) error{
		"namespaces": q.readNamespaces, "quota": q.readQuota, "borrow": q.readBorrow, "weight": q.readWeight, "max-time": q.readMaxTime,
		"hold": boolean("hold", &q.Hold), "strict": boolean("strict", &q.Strict),
		"preempt": boolean("preempt", &q.Preempt), "requeue": q.readRequeue, "queue-pods": q.readQueuePods,
	}
	known := slices.Sorted(maps.Keys(readers))
	keys, fields, err := input.Map(node)
	if err != nil {
		return err
	}
	for _, key := range keys {
		i := slices.IndexFunc(known, func(name string) bool { return input.SameName(name, key) })
		if i < 0 {
			return fmt.Errorf("%s is not one of %s (did you mean %s?)", input.Quote(key), strings.Join(known, ", "), input.Nearest(key, known))
		}
		read, unread := readers[known[i]]
		if !unread {
			return fmt.Errorf("%s is given twice", known[i])
		}
		delete(readers, known[i])
		if field := fields[key]; !input.IsNull(&field) {
			if err := read(field); err != nil {
				return err
			}
		}
	}
	return q.check()
}

// These are the limits of a ClusterQueue, less what the charm adds.
const (
	maxResources      = 64
	maxTypedResources = 15
	maxFlavors        = 62
)

func (q *Queue) check() error {
	named := q.Resources()
	switch {
	case len(q.Namespaces) == 0:
		return errors.New("namespaces names none")
	case len(named) == 0 || len(named) > maxResources:
		return fmt.Errorf("quota does not name from 1 to %d resources", maxResources)
	case q.Requeue > 0 && q.MaxTime == 0:
		return errors.New("requeue is set without max-time; add max-time, or take requeue out")
	case len(q.Types) > maxTypedResources || len(slices.Concat(slices.Collect(maps.Values(q.Types))...)) > maxFlavors:
		return fmt.Errorf("quota has more than %d types, or types for more than %d resources", maxFlavors, maxTypedResources)
	}
	for _, name := range slices.Sorted(maps.Keys(q.BorrowCaps)) {
		if !slices.Contains(named, name) {
			return fmt.Errorf("borrow caps %s, which quota does not name (did you mean %s?)", input.Quote(name), input.Nearest(name, named))
		}
	}
	return nil
}

// Resources returns all that the quota names, in order.
func (q *Queue) Resources() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(q.Quota)), maps.Keys(q.Types))
	slices.Sort(names)
	return names
}

func (q *Queue) readNamespaces(node yaml.Node) error {
	items := []string{node.Value}
	if node.Kind != yaml.ScalarNode && node.Decode(&items) != nil {
		return errors.New("namespaces is not a list of names")
	}
	for _, name := range strings.FieldsFunc(strings.Join(items, ","), input.IsSeparator) {
		if len(validation.IsDNS1123Label(strings.ReplaceAll(name, "*", "x"))) > 0 {
			return fmt.Errorf("%s is not the name of a namespace, nor a pattern such as team-*", input.Quote(name))
		}
		q.Namespaces = append(q.Namespaces, name)
	}
	slices.Sort(q.Namespaces)
	q.Namespaces = slices.Compact(q.Namespaces)
	return nil
}

func boolean(key string, value *bool) func(yaml.Node) error {
	return func(node yaml.Node) error {
		var valid bool
		if *value, valid = input.Boolean(node.Value); !valid {
			return fmt.Errorf("%s is neither true nor false", key)
		}
		return nil
	}
}

func (q *Queue) readWeight(node yaml.Node) error {
	weight, ok := input.Quantity(strings.TrimSpace(node.Value))
	// Kueue refuses a weight that is almost zero.
	if size := weight.AsApproximateFloat64(); !ok || size != 0 && size < 0.001 || size > 1e6 {
		return fmt.Errorf("weight, %s, is not 0 or a number from 0.001 to a million", input.Quote(node.Value))
	}
	q.Weight = &weight
	return nil
}

func (q *Queue) readMaxTime(node yaml.Node) (err error) {
	if node.Kind != yaml.ScalarNode {
		err = errors.New("it is a list or a map")
	} else {
		q.MaxTime, err = input.Duration(node.Value)
	}
	if err != nil {
		return fmt.Errorf("max-time is not a duration such as 48h or 7d: %w", err)
	}
	return nil
}

const maxRequeues = 1000

func (q *Queue) readRequeue(node yaml.Node) (err error) {
	text := strings.ToLower(strings.TrimSpace(node.Value))
	if slices.Contains([]string{"false", "no", "off", "none"}, text) {
		return nil
	}
	q.Requeue, err = strconv.Atoi(text)
	if err != nil || q.Requeue < 0 || q.Requeue > maxRequeues {
		return fmt.Errorf("requeue, %s, is not a count; write how often a job is queued again, from 0 to %d", input.Quote(node.Value), maxRequeues)
	}
	return nil
}

func (q *Queue) readQueuePods(node yaml.Node) error {
	var queued bool
	err := boolean("queue-pods", &queued)(node)
	q.PodsBypass = !queued
	return err
}

// GPUs returns the resources of its quota that are GPUs.
func (q *Queue) GPUs() []string {
	return slices.DeleteFunc(q.Resources(), func(name string) bool { return !gpu.Is(name) })
}

// The node labels that placement and gpu-type-label go by unless they say otherwise.
const (
	DefaultTypeLabel = "nvidia.com/gpu.product"
	NodeLevel        = "kubernetes.io/hostname"
	maxLevels        = 16
)

// Levels reads the words of the option placement as node labels, from the widest down to a single node's.
func Levels(words []string) (levels []string, err error) {
	for i, word := range words {
		if strings.EqualFold(word, "node") || strings.EqualFold(word, "nodes") {
			word = NodeLevel
		}
		switch {
		case len(validation.IsQualifiedName(word)) > 0:
			return nil, fmt.Errorf("%s is not the key of a label", input.Quote(word))
		case slices.Contains(levels, word):
			return nil, fmt.Errorf("%s is given twice", words[i])
		case word == NodeLevel && i < len(words)-1:
			return nil, fmt.Errorf("%s is the narrowest, and must come last", words[i])
		case i >= maxLevels-1 && word != NodeLevel:
			return nil, fmt.Errorf("it has more than %d levels", maxLevels)
		}
		levels = append(levels, word)
	}
	if len(levels) > 0 && !slices.Contains(levels, NodeLevel) {
		levels = append(levels, NodeLevel)
	}
	return levels, nil
}
