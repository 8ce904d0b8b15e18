# It reads this through the API, and wants exactly one key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{json (print .Base "-config")}}
data:
  config.yaml: |
    appwrapper:
      # Autopilot steers pods by the taints of another project's health checks.
      autopilot: {injectAntiAffinities: false, monitorNodes: false}
      userRBACAdmissionCheck: true
    certManagement:
      webhookServiceName: {{json .Service}}
      webhookSecretName: {{json .Secret}}
    controllerManager:
      leaderElection: true
      health: {bindAddress: ":{{.Ports.Health}}"}
      metrics: {bindAddress: ":{{.Ports.Metrics}}"}
