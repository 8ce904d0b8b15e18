apiVersion: v1
kind: Service
metadata:
  name: {{json .Service}}
  labels:
    app: {{json .App}}
  {{- if and .Ports.Metrics (not .Metrics.TLS)}}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/path: /metrics
    prometheus.io/port: {{json (print .Ports.Metrics)}}
  {{- end}}
spec:
  type: ClusterIP
  selector:
    control-plane: {{json .Selector}}
  ports:
    {{- /* Targets go by name, so that pods of two revisions may have different ports. */}}
    {{- with .Component.Ports.Metrics}}
    - {name: monitoring-port, protocol: TCP, port: {{json .}}, targetPort: metrics}
    {{- end}}
    {{- if .Ports.Webhook}}
    - {name: webhook-server, protocol: TCP, port: 443, targetPort: webhook-server}
    {{- end}}
    {{- range $name, $port := .Settings.ExtraPorts}}
    - {name: {{json $name}}, protocol: TCP, port: {{json $port}}, targetPort: {{json $name}}}
    {{- end}}
