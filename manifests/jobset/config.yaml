apiVersion: config.jobset.x-k8s.io/v1alpha1
kind: Configuration
leaderElection: {leaderElect: true}
internalCertManagement: {enable: false}
metrics: {certDir: /tmp/k8s-webhook-server/serving-certs}
clientConnection:
  qps: {{json (or .Config.QPS 500)}}
  burst: {{json (or .Config.Burst 500)}}
