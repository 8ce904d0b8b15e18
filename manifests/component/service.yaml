apiVersion: v1
kind: Service
metadata:
  name: {{json .Service}}
  labels:
    app: {{json .App}}
  {{- if not .Metrics.TLS}}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/path: /metrics
    prometheus.io/port: {{json (print .Metrics.Port)}}
  {{- end}}
spec:
  type: ClusterIP
  selector:
    control-plane: {{json .Selector}}
  ports:
    - {name: monitoring-port, protocol: TCP, port: {{json .Metrics.Port}}, targetPort: {{json .Metrics.Port}}}
    - {name: webhook-server, protocol: TCP, port: 443, targetPort: 9443}
