apiVersion: v1
kind: ConfigMap
metadata:
  name: {{json .Name}}
data:
  note: The purge-crds action ran. While this exists, the charm's hooks install nothing.
