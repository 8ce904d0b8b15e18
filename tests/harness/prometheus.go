package harness

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"training-operator/tests/standin"
)

// A Prometheus is a real server that scrapes every second.
type Prometheus struct {
	w       *World
	address string
}

// A Sample is one series of an answer.
type Sample struct {
	Metric map[string]string
	Value  [2]json.Number
}

// StartPrometheus does with a relation's data what the Prometheus charm does.
func (w *World) StartPrometheus(relation *standin.Relation) Prometheus {
	w.T.Helper()
	dir := filepath.Join(w.WorkDir, Unique("prometheus"))
	require.NoError(w.T, os.Mkdir(dir, 0o700))
	save := func(name, content string) string {
		require.NoError(w.T, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	var jobs []map[string]any
	require.NoError(w.T, json.Unmarshal([]byte(relation.AppData()["scrape_jobs"]), &jobs))
	for i, job := range jobs {
		name, _ := job["job_name"].(string)
		job["job_name"] = strings.TrimSuffix("juju_"+name, "_")
		if tls, ok := job["tls_config"].(map[string]any); ok {
			tls["ca_file"] = save(fmt.Sprint(i, ".crt"), fmt.Sprint(tls["ca_file"]))
		}
	}
	for _, service := range Must(w.Clientset.CoreV1().Services(w.Model.Name).List(w.Ctx, metav1.ListOptions{})).Items {
		if strings.HasSuffix(service.Name, "-workload") {
			require.NoError(w.T, w.AddHost(service.Name+"."+service.Namespace+".svc", service.Spec.ClusterIP))
		}
	}
	config := fmt.Sprintf(`{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [%q], scrape_configs: %s}`,
		save("rules.json", relation.AppData()["alert_rules"]), Must(json.Marshal(jobs)))

	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	p := Prometheus{w: w, address: listener.Addr().String()}
	require.NoError(w.T, listener.Close())
	server := exec.Command(Must(w.Program("prometheus")), "--config.file", save("config.yaml", config), "--storage.tsdb.path", dir, "--web.listen-address", p.address)
	require.NoError(w.T, server.Start())
	w.T.Cleanup(func() {
		require.NoError(w.T, server.Process.Kill())
		require.Error(w.T, server.Wait())
	})
	return p
}

// Query waits until an expression returns at least n series of numbers.
func (p Prometheus) Query(expression string, n int) []Sample {
	p.w.T.Helper()
	var answer struct {
		Error string
		Data  struct{ Result []Sample }
	}
	p.w.Until(expression+" has data", func() error {
		response, err := http.PostForm("http://"+p.address+"/api/v1/query", url.Values{"query": {"(" + expression + ") >= 0"}})
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
			return err
		}
		return Want(len(answer.Data.Result) >= n, answer)
	})
	return answer.Data.Result
}
