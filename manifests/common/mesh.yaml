# Neither the API server nor every Prometheus has a mesh identity, so these
# ports are open to all; any other port is closed.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: {{json (print .Base "-webhook-and-metrics")}}
spec:
  action: ALLOW
  selector:
    matchLabels:
      control-plane: {{json .Selector}}
  rules:
    - to:
        - operation:
            ports:
              {{- with .Ports.Webhook}}
              - {{json (print .)}}
              {{- end}}
              {{- with .Ports.Metrics}}
              - {{json (print .)}}
              {{- end}}
              {{- range .Settings.ExtraPorts}}
              - {{json (print .)}}
              {{- end}}
