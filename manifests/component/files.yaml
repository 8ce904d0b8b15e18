apiVersion: v1
kind: Secret
metadata:
  name: {{json .Secret}}
data: {{json .Certificates.Store}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{json .ConfigMap}}
data:
  layer.yaml: {{json .Layer}}
  identities.yaml: {{json .Identities}}
  {{- with .Settings}}
  config.yaml: {{json .}}
  {{- end}}
