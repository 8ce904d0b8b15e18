package queues_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/tests/harness"
)

// gates are all that the cluster allows without a setting, so every step runs with them.
func gates(w *harness.World) string {
	all := "TrainJobStatus,OptimizationJob,ElasticJobSet,ExecutionAttemptsTracking,InPlaceRestart,JobSetActiveDeadlineSeconds,RestartJob"
	if w.Minor >= 34 {
		all += ",TrainJobDynamicResourceAllocation"
	}
	return all
}

// reportProgress does from outside, with what Trainer gave the pod, what a training script does.
func reportProgress(w *harness.World) {
	j := submit(w, "trainjob", w.Jobs, "progress")
	defer j.delete()
	pod, _ := j.runs()
	inPod := func(command string) string { return j.kubectl("exec", pod, "--", "sh", "-c", command) }
	address := harness.Must(url.Parse(inPod("echo $KUBEFLOW_TRAINER_SERVER_URL")))
	require.Equal(w.T, w.Trainer().DNSName(), address.Hostname())
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: address.Hostname()}
	require.True(w.T, trust.RootCAs.AppendCertsFromPEM([]byte(inPod("cat $KUBEFLOW_TRAINER_SERVER_CA_CERT"))))
	address.Host = w.K("get", "service", w.App.Name+"-trainer-workload", "-o=jsonpath={.spec.clusterIP}") + ":" + address.Port()

	request := harness.Must(http.NewRequest(http.MethodPost, address.String(), strings.NewReader(`{"trainerStatus": {"progressPercentage": 42, "lastUpdatedTime": "2026-01-01T00:00:00Z"}}`)))
	request.Header.Set("Authorization", "Bearer "+inPod("cat $KUBEFLOW_TRAINER_SERVER_TOKEN"))
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{TLSClientConfig: trust}}).Do(request)
	require.NoError(w.T, err)
	require.NoError(w.T, response.Body.Close())
	require.Equal(w.T, http.StatusOK, response.StatusCode)
	require.Equal(w.T, "42", j.field("{.status.trainerStatus.progressPercentage}"))
	for _, c := range []harness.Controller{w.Trainer(), w.JobSet()} {
		require.NotContains(w.T, c.Log(), "is forbidden")
	}
}
