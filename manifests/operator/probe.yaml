apiVersion: {{json .APIVersion}}
kind: {{json .Name}}
metadata:
  name: charm-probe
  labels: {{json .Labels}}
spec:
  {{json .ReplicaField}}:
    {{- range .Roles}}
    {{json .}}:
      replicas: 1
      template:
        spec:
          containers:
            - {name: {{json $.Container}}, image: {{json $.Image}}}
    {{- end}}
