package relations

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"training-operator/internal/juju"
	"training-operator/manifests"
)

const metricsName = "metrics-endpoint"

var metrics = endpoint{name: metricsName, read: readMetrics, app: publishMetrics, unit: publishAddress}

// A Scrape says where one controller's metrics are.
type Scrape struct {
	// Job is empty for the v1 operator, whose job the Python charm left unnamed.
	Job  string
	Host string
	Port int
	// Pods has each pod's address by its name, when there are several replicas.
	Pods map[string]string
	// CA is set if the metrics are served over HTTPS.
	CA    string
	Token string
}

type scrapeJob struct {
	Name          string         `json:"job_name,omitempty"`
	Path          string         `json:"metrics_path"`
	Scheme        string         `json:"scheme,omitempty"`
	Targets       []staticConfig `json:"static_configs"`
	TLS           *tlsConfig     `json:"tls_config,omitempty"`
	Authorization *authorization `json:"authorization,omitempty"`
	Relabel       []relabelRule  `json:"metric_relabel_configs,omitempty"`
}

type staticConfig struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels,omitempty"`
}

type tlsConfig struct {
	// CA holds the PEM text itself; the Prometheus charm writes it to a file.
	CA         string `json:"ca_file"`
	ServerName string `json:"server_name"`
}

type authorization struct {
	Credentials string `json:"credentials"`
}

type relabelRule struct {
	SourceLabels []string `json:"source_labels"`
	Regex        string   `json:"regex"`
	Action       string   `json:"action"`
}

// jobs scrapes the Service. Behind it several replicas would answer in turn,
// each with counters of its own, so then it only tells whether any is up and
// the figures come from each pod.
func (s Scrape) jobs() []scrapeJob {
	target := func(host string) []string { return []string{net.JoinHostPort(host, strconv.Itoa(s.Port))} }
	service := scrapeJob{Name: s.Job, Path: "/metrics", Targets: []staticConfig{{Targets: target(s.Host)}}}
	if s.CA != "" {
		service.Scheme, service.TLS = "https", &tlsConfig{CA: s.CA, ServerName: s.Host}
	}
	if s.Token != "" {
		service.Authorization = &authorization{Credentials: s.Token}
	}
	if len(s.Pods) == 0 {
		return []scrapeJob{service}
	}
	pods := service
	pods.Name, pods.Targets = strings.TrimPrefix(s.Job+"-pods", "-"), nil
	for _, name := range slices.Sorted(maps.Keys(s.Pods)) {
		pods.Targets = append(pods.Targets, staticConfig{Targets: target(s.Pods[name]), Labels: map[string]string{"pod": name}})
	}
	service.Relabel = []relabelRule{{SourceLabels: []string{"__name__"}, Regex: ".+", Action: "drop"}}
	return []scrapeJob{service, pods}
}

func publishMetrics(s *Set, w *Workload) (juju.Bag, error) {
	rules, err := alertRules(s.topology())
	if err != nil {
		return nil, err
	}
	values := map[string]any{"scrape_metadata": s.topology(), "alert_rules": rules}
	if w != nil {
		jobs := []scrapeJob{}
		for _, scrape := range w.Scrapes {
			jobs = append(jobs, scrape.jobs()...)
		}
		values["scrape_jobs"] = jobs
	}
	return encode(values)
}

func publishAddress(ctx context.Context, s *Set) (juju.Bag, error) {
	address, err := s.tools.Address(ctx, metricsName)
	if err != nil {
		return nil, err
	}
	return juju.Bag{"prometheus_scrape_unit_address": address, "prometheus_scrape_unit_name": s.env.Unit}, nil
}

func readMetrics(ctx context.Context, s *Set, id string, w *Wishes) error {
	w.Scraped = true
	bag, err := s.tools.RemoteBag(ctx, id)
	if bag["event"] == "" {
		return err
	}
	var event struct {
		Rules string `json:"errors"`
		Jobs  string `json:"scrape_job_errors"`
	}
	// Prometheus' own words are not repeated: they can quote a job's token.
	switch {
	case json.Unmarshal([]byte(bag["event"]), &event) != nil:
		w.complain(id, "its event is malformed")
	case event.Rules != "":
		w.complain(id, "Prometheus rejects the alert rules; see its log")
	case event.Jobs != "":
		w.complain(id, "Prometheus rejects the scrape jobs; see its log")
	}
	return nil
}

type ruleFile struct {
	Groups []struct {
		Name  string `json:"name"`
		Rules []struct {
			Alert       string            `json:"alert"`
			Expr        string            `json:"expr"`
			For         string            `json:"for"`
			Labels      map[string]string `json:"labels"`
			Annotations map[string]string `json:"annotations"`
		} `json:"rules"`
	} `json:"groups"`
}

// alertRules labels each rule with the topology, by which Prometheus narrows
// it to this application.
func alertRules(t topology) (ruleFile, error) {
	var file ruleFile
	text, err := manifests.Files.ReadFile("cos/alerts.yaml")
	if err == nil {
		err = yaml.UnmarshalStrict(text, &file)
	}
	if err != nil {
		return file, fmt.Errorf("cannot read the alert rules: %w", err)
	}
	for i, group := range file.Groups {
		file.Groups[i].Name = strings.ReplaceAll(t.identifier(), "-", "_") + "_" + group.Name + "_alerts"
		for _, rule := range group.Rules {
			maps.Copy(rule.Labels, t.labels())
			rule.Labels["juju_charm"] = charmName
		}
	}
	return file, nil
}
