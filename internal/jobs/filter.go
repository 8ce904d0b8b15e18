package jobs

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"training-operator/internal/kube"
)

// A Filter chooses jobs, in the words of an action's parameters. An empty part matches all.
type Filter struct {
	Namespace, Kind, Name string
	// State lists states, separated by commas.
	State     string
	OlderThan string `json:"older-than"`
	NewerThan string `json:"newer-than"`
}

func (f Filter) String() string {
	var parts []string
	for _, part := range [][2]string{
		{"namespace", f.Namespace}, {"kind", f.Kind}, {"name", f.Name}, {"state", f.State}, {"older-than", f.OlderThan}, {"newer-than", f.NewerThan},
	} {
		if value := strings.TrimSpace(part[1]); value != "" {
			parts = append(parts, part[0]+"="+value)
		}
	}
	return strings.Join(parts, " ")
}

func (f Filter) selector() kube.Selector {
	s := kube.Selector{Namespace: f.Namespace}
	if f.Name != "" {
		s.Fields = "metadata.name=" + f.Name
	}
	return s
}

// A query is a filter that has been checked.
type query struct {
	Filter
	kinds          []*Kind
	states         []State
	minAge, maxAge time.Duration
}

func (c *Cluster) parse(f Filter) (q query, err error) {
	f.Namespace, f.Name = strings.TrimSpace(f.Namespace), strings.TrimSpace(f.Name)
	q.Filter = f
	switch {
	case f.Namespace != "" && len(validation.IsDNS1123Label(f.Namespace)) > 0:
		return q, fmt.Errorf("invalid namespace %.80q; want the name of one namespace", f.Namespace)
	case f.Name != "" && len(validation.IsDNS1123Subdomain(f.Name)) > 0:
		return q, fmt.Errorf("invalid name %.80q; want the name of one job, without its kind or namespace", f.Name)
	}
	if q.kinds, err = c.kindsNamed(f.Kind); err != nil {
		return q, err
	}
	if q.states, err = parseStates(f.State); err != nil {
		return q, err
	}
	if q.minAge, err = parseAge("older-than", f.OlderThan, math.MinInt64); err != nil {
		return q, err
	}
	if q.maxAge, err = parseAge("newer-than", f.NewerThan, math.MaxInt64); err != nil {
		return q, err
	}
	if q.minAge >= q.maxAge {
		return q, fmt.Errorf("no job can be older than %s and newer than %s; swap them", f.OlderThan, f.NewerThan)
	}
	return q, nil
}

func parseStates(text string) (chosen []State, err error) {
	if strings.TrimSpace(text) == "" {
		return states, nil
	}
	for _, word := range strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		chosen = append(chosen, State(word))
	}
	if len(chosen) == 0 || slices.ContainsFunc(chosen, func(s State) bool { return !slices.Contains(states, s) }) {
		all := strings.ReplaceAll(strings.Trim(fmt.Sprint(states), "[]"), " ", ", ")
		return nil, fmt.Errorf("invalid state %.80q; want one of %s, or several separated by commas", text, all)
	}
	return chosen, nil
}

var (
	agePart  = regexp.MustCompile(`(\d+(?:\.\d+)?) ?([wdhms]) ?`)
	ageUnits = map[string]time.Duration{"w": 7 * 24 * time.Hour, "d": 24 * time.Hour, "h": time.Hour, "m": time.Minute, "s": time.Second}
)

// parseAge is strict about case, as 6M may mean months and would be taken for minutes.
func parseAge(parameter, text string, ifEmpty time.Duration) (time.Duration, error) {
	if text = strings.TrimSpace(text); text == "" {
		return ifEmpty, nil
	}
	var total float64
	for _, part := range agePart.FindAllStringSubmatch(text, -1) {
		count, _ := strconv.ParseFloat(part[1], 64)
		total += count * float64(ageUnits[part[2]])
	}
	if agePart.ReplaceAllString(text, "") != "" || total >= math.MaxInt64 {
		return 0, fmt.Errorf("invalid %s %.80q; want an age such as 30d, 12h or 1h30m, in w, d, h, m (minutes) or s", parameter, text)
	}
	return time.Duration(total), nil
}

func (q query) hasAge(age time.Duration) bool { return age >= q.minAge && age < q.maxAge }

// each visits the jobs that the query names, whatever their state and age, a page at a time.
func (c *Cluster) each(ctx context.Context, q query, visit func(Job) error) error {
	selector := q.selector()
	selector.Labels = "!" + probeLabel
	for _, kind := range q.kinds {
		seen := 0
		err := kube.Search(ctx, c.Client, kind.Kind, selector, func(s *stored) error {
			if seen++; seen%2000 == 0 {
				c.Progress(ctx, fmt.Sprintf("read %d %s", seen, kind.Resource))
			}
			return visit(newJob(kind, s))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachMatch visits the jobs that match, with the state that their pods give them.
func (c *Cluster) eachMatch(ctx context.Context, q query, visit func(Job) error) error {
	in := &inspector{Cluster: c, namespace: q.Namespace, name: q.Name}
	return c.each(ctx, q, func(j Job) error {
		if !q.hasAge(c.Now().Sub(j.Created)) {
			return nil
		}
		if _, err := in.inspect(ctx, &j); err != nil || !slices.Contains(q.states, j.State) {
			return err
		}
		return visit(j)
	})
}

// get reads one job, or returns nil if there is none.
func (c *Cluster) get(ctx context.Context, kind *Kind, namespace, name string) (*Job, error) {
	s, err := kube.Get[stored](ctx, c.Client, kind.Ref(namespace, name))
	if s == nil {
		return nil, err
	}
	return new(newJob(kind, s)), nil
}

// find returns the only job with the filter's name.
func (c *Cluster) find(ctx context.Context, f Filter) (Job, error) {
	q, err := c.parse(f)
	if err != nil {
		return Job{}, err
	}
	if q.Name == "" {
		return Job{}, fmt.Errorf("invalid name %.80q; want the name of one job, as list-jobs shows it", f.Name)
	}
	var matches []Job
	err = c.each(ctx, q, func(j Job) error {
		if matches = append(matches, j); len(matches) > 1 {
			return fmt.Errorf("the name fits both %s and %s; give the namespace and the kind", matches[0], j)
		}
		return nil
	})
	switch {
	case err != nil:
		return Job{}, err
	case len(matches) == 1:
		return matches[0], nil
	}
	if err := c.requireNamespace(ctx, q.Namespace); err != nil {
		return Job{}, err
	}
	return Job{}, fmt.Errorf("no job matches %s; list-jobs shows those that exist", f)
}

// A noNamespaceError tells a misspelt namespace from an empty one.
type noNamespaceError string

func (e noNamespaceError) Error() string {
	return fmt.Sprintf("namespace %s does not exist; list-jobs shows those that have jobs", string(e))
}

func (c *Cluster) requireNamespace(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	meta, err := c.Client.Meta(ctx, kube.Namespace.Ref("", name))
	if err == nil && meta == nil {
		return noNamespaceError(name)
	}
	return err
}

// noMatch words an empty result. which is like "job" or "finished job".
func noMatch(which string, f Filter) string {
	if f.String() == "" {
		return "there is no " + which
	}
	return fmt.Sprintf("no %s matches %s", which, f)
}
