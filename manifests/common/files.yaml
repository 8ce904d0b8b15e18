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
data: {{json .Files}}
