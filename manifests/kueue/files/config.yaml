apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
health: {healthProbeBindAddress: ":{{.Ports.Health}}"}
metrics: {bindAddress: ":{{.Ports.Metrics}}", enableClusterQueueResources: true}
webhook: {port: {{.Ports.Webhook}}}
leaderElection: {leaderElect: true, resourceName: {{json .Lease}}, leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 1s}
controller:
  groupKindConcurrency:
    Workload.kueue.x-k8s.io: 10
    LocalQueue.kueue.x-k8s.io: 5
    ClusterQueue.kueue.x-k8s.io: 5
    {{- range .EnabledKinds}}{{if and .Option (ne .Name "MPIJob")}}
    {{.Name}}.{{.Group}}: 5
    {{- end}}{{end}}
internalCertManagement: {enable: false}
clientConnection: {qps: {{.Rates.QPS}}, burst: {{.Rates.Burst}}}
resources: {quotaCheckStrategy: IgnoreUndeclared}
featureGates:
  # It would need an APIService, which breaks discovery while Kueue is down.
  VisibilityOnDemand: false
  # It would evict a job that pulls or initializes for half an hour.
  DisableWaitForPodsReady: true
integrations:
  frameworks:
    {{- range .EnabledKinds}}{{if and .Option (ne .Name "MPIJob")}}
    - {{.Group}}/{{lower .Name}}
    {{- end}}{{end}}
