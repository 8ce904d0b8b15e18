package sandbox

import (
	"context"
	_ "embed"
	"errors"
	"os"

	"example.com/training-operator/internal/upstream"
)

const (
	programKWOK = "kwok"
	// KWOK stands in for the kubelet of each node whose label has the value kubeletUp.
	kubeletLabel      = "sandbox.example.com/kubelet"
	kubeletUp         = "up"
	kubeletDown       = "down"
	simulatedPodRange = "10.89.0.0/16"
	// A kubelet renews its lease of 40 seconds every 10, and so does KWOK.
	kwokArgs = "--kubeconfig=$S/kubeconfig --config=$S/stages.yaml --v=WARN --cidr=" + simulatedPodRange + " --node-lease-duration-seconds=40" +
		" --manage-nodes-with-label-selector=" + kubeletLabel + "=" + kubeletUp
)

var kwok = upstream.Module{Main: "sigs.k8s.io/kwok/cmd/kwok", Version: "v0.8.0"}

//go:embed stages.yaml
var stages []byte

// schedulerConfig gives the real node every pod that fits it, even one that
// tolerates the simulated nodes' taint.
const schedulerConfig = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: ` + stateDir + `/kubeconfig, qps: 500, burst: 1000}
leaderElection: {leaderElect: false}
percentageOfNodesToScore: 100
profiles:
- plugins: {score: {enabled: [{name: NodeAffinity, weight: 100}]}}
  pluginConfig:
  - name: NodeAffinity
    args:
      addedAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 100, preference: {matchExpressions: [{key: ` + kubeletLabel + `, operator: DoesNotExist}]}}
`

// realNodePolicy keeps the node lifecycle controller off the real node, whose
// heartbeats are late when the machine is busy or the API server was stopped.
const realNodePolicy = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sandbox-real-node}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status], resourceNames: [` + NodeName + `]}
  validations:
  - expression: object.status.conditions.all(c, c.status != 'Unknown')
    message: the real node is never unreachable
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: sandbox-real-node}
spec: {policyName: sandbox-real-node, validationActions: [Deny]}
`

func (in Installation) simulatesNodes() bool { return in.Programs[programKWOK] != "" }

func writeSimulationConfig() error {
	return errors.Join(
		os.WriteFile(state("stages.yaml"), stages, 0o644),
		os.WriteFile(state("scheduler.yaml"), []byte(schedulerConfig), 0o644),
	)
}

func (c *Cluster) startSimulation(ctx context.Context) error {
	if !c.simulatesNodes() {
		return nil
	}
	// Older releases have no admission policies.
	if c.Minor >= 30 {
		if err := c.Apply(ctx, realNodePolicy); err != nil {
			return err
		}
	}
	return c.start(programKWOK)
}
