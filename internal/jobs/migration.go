package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/yaml"

	"training-operator/internal/kube"
)

// maxDryRuns bounds a survey's time: each one passes through Trainer's webhooks.
const maxDryRuns = 500

// A CheckedConversion is a conversion that the API server was asked about.
type CheckedConversion struct {
	Job
	Conversion
	// Unchecked says why there was no dry run. A dry run that fails is an Obstacle.
	Unchecked string
}

// Manifest returns the TrainJob as YAML, or nothing if there is none.
func (c Conversion) Manifest() (string, error) {
	if c.manifest == nil {
		return "", nil
	}
	text, err := yaml.Marshal(c.manifest)
	return string(text), err
}

// Convert converts the job that the filter names. It stores nothing.
func (c *Cluster) Convert(ctx context.Context, f Filter) (*CheckedConversion, error) {
	// The TrainJob that a job became may have the same name.
	convertible := *c
	convertible.Kinds = slices.DeleteFunc(slices.Clone(c.Kinds), func(k *Kind) bool { return k.Conversion == nil })
	j, err := convertible.find(ctx, f)
	if err != nil {
		other, otherErr := c.find(ctx, f)
		if otherErr != nil || other.Kind.Conversion != nil {
			return nil, err
		}
		return nil, fmt.Errorf("%s needs no converting; only jobs of the v1 operator do", other)
	}
	job, err := kube.Get[unstructured.Unstructured](ctx, c.Client, j.ref())
	if job == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s is gone", j))
	}
	return (&checker{Cluster: c}).convert(ctx, j, job.Object)
}

// A Survey sorts the stored jobs by how well they convert.
type Survey struct {
	// Whole lose nothing, Partial lose some fields, and Blocked have no equivalent.
	Whole, Partial, Blocked Tally
	// Unchecked counts the conversions that had no dry run.
	Unchecked int
	// Message says why some had none, or why there are no jobs.
	Message string
}

// Survey converts every job that matches, and keeps only the verdicts.
func (c *Cluster) Survey(ctx context.Context, f Filter) (*Survey, error) {
	q, err := c.parse(f)
	if err == nil {
		err = c.requireNamespace(ctx, q.Namespace)
	}
	if err != nil {
		return nil, err
	}
	survey, check := &Survey{}, &checker{Cluster: c}
	for _, kind := range q.kinds {
		if kind.Conversion == nil {
			continue
		}
		err := kube.Search(ctx, c.Client, kind.Kind, kube.Selector{Namespace: q.Namespace, Labels: "!" + probeLabel}, func(raw *json.RawMessage) error {
			var job unstructured.Unstructured
			if err := job.UnmarshalJSON(*raw); err != nil {
				return err
			}
			converted, err := check.convert(ctx, Job{Kind: kind, Namespace: job.GetNamespace(), Name: job.GetName()}, job.Object)
			if err == nil {
				survey.add(converted)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if survey.Whole.Count+survey.Partial.Count+survey.Blocked.Count == 0 {
		survey.Message = noMatch("job of the v1 operator", f)
	}
	return survey, nil
}

// fieldPrefix is the part of a field's path that a survey has no room for.
var fieldPrefix = regexp.MustCompile(`^spec\.(\w+Specs\.\w+\.)?(template\.spec\.)?(containers\[\w+\]\.)?`)

func (s *Survey) add(c *CheckedConversion) {
	if c.Unchecked != "" {
		s.Unchecked++
		s.Message = cmp.Or(s.Message, c.Unchecked)
	}
	switch {
	case c.Obstacle != "":
		s.Blocked.add(c.Job, c.Obstacle)
	case len(c.Losses) > 0:
		var fields []string
		for _, loss := range c.Losses {
			fields = append(fields, fieldPrefix.ReplaceAllString(loss.Field, ""))
		}
		slices.Sort(fields)
		s.Partial.add(c.Job, "loses "+strings.Join(slices.Compact(fields), ", "))
	default:
		s.Whole.add(c.Job, "")
	}
}

// A checker sends conversions to the API server as dry runs.
type checker struct {
	*Cluster
	dryRuns  int
	runtimes map[string]bool
	// down is why Trainer did not answer. It is not asked twice.
	down string
}

func (c *checker) convert(ctx context.Context, j Job, job object) (*CheckedConversion, error) {
	conversion, err := convert(j.Kind, job)
	if err != nil {
		return nil, fmt.Errorf("cannot convert %s: %w", j, err)
	}
	checked := &CheckedConversion{Job: j, Conversion: conversion}
	if checked.Obstacle != "" {
		return checked, nil
	}
	if checked.Unchecked, err = c.whyNoDryRun(ctx, conversion.Runtime); checked.Unchecked != "" || err != nil {
		return checked, err
	}
	c.dryRuns++
	err = c.dryRun(ctx, checked, j.Name)
	if err != nil {
		// Trainer refuses a name that is taken before it looks any further, so try another as long.
		if taken, _ := c.Client.Meta(ctx, trainJobKind.Ref(j.Namespace, j.Name)); taken != nil {
			checked.Notes = append(checked.Notes, "A TrainJob of this name exists already.")
			err = c.dryRun(ctx, checked, "x"+utilrand.String(len(j.Name)-1))
		}
	}
	switch {
	case err == nil:
	case kube.IsUnauthorized(err) || ctx.Err() != nil:
		return nil, err
	case kube.IsUnavailable(err) || apierrors.IsNotFound(err) || strings.Contains(err.Error(), "accept-jobs"):
		c.down = "no dry run: " + err.Error()
		checked.Unchecked = c.down
	default:
		checked.Obstacle = err.Error()
	}
	return checked, nil
}

func (c *checker) dryRun(ctx context.Context, converted *CheckedConversion, name string) error {
	job := (&unstructured.Unstructured{Object: converted.manifest}).DeepCopy()
	job.SetName(name)
	manifest, err := job.MarshalJSON()
	if err != nil {
		return err
	}
	return c.Client.TryCreate(ctx, trainJobKind, converted.Namespace, manifest)
}

func (c *checker) whyNoDryRun(ctx context.Context, runtime string) (string, error) {
	for _, kind := range c.Kinds {
		if kind.CRDName() == trainJobKind.CRDName() && !kind.Enabled {
			return "a dry run needs Trainer v2; run: " + c.enableCommand(kind), nil
		}
	}
	if c.runtimes == nil {
		c.runtimes = map[string]bool{}
		err := kube.Search(ctx, c.Client, runtimeKind, kube.Selector{}, func(r *struct{ Metadata objectMeta }) error {
			c.runtimes[r.Metadata.Name] = true
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	switch {
	case !c.runtimes[runtime]:
		return fmt.Sprintf("a dry run needs the runtime %s; add it to the trainer-runtimes option", runtime), nil
	case c.dryRuns == maxDryRuns:
		return fmt.Sprintf("only the first %d had a dry run; choose a namespace or a kind for the rest", maxDryRuns), nil
	}
	return c.down, nil
}
