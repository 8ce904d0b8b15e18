apiVersion: config.trainer.kubeflow.org/v1alpha1
kind: Configuration
health: {healthProbeBindAddress: ":{{.Ports.Health}}"}
metrics: {bindAddress: ":{{.Ports.Metrics}}", secureServing: true}
webhook: {port: {{.Ports.Webhook}}}
leaderElection:
  leaderElect: true
  resourceName: {{json .Lease}}
  leaseDuration: 15s
  renewDeadline: 10s
  retryPeriod: 1s
controller:
  groupKindConcurrency: {TrainJob.trainer.kubeflow.org: 5}
certManagement: {enable: false}
clientConnection: {qps: {{.Rates.QPS}}, burst: {{.Rates.Burst}}}
