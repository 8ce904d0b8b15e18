apiVersion: config.trainer.kubeflow.org/v1alpha1
kind: Configuration
health: {healthProbeBindAddress: ":8081"}
metrics: {bindAddress: ":8443", secureServing: true}
webhook: {port: 9443}
leaderElection:
  leaderElect: true
  resourceName: trainer.kubeflow.org
  leaseDuration: 15s
  renewDeadline: 10s
  retryPeriod: 2s
certManagement: {enable: false}
clientConnection:
  qps: {{json (or .Config.QPS 50)}}
  burst: {{json (or .Config.Burst 100)}}
