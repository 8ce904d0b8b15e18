apiVersion: {{json .APIVersion}}
kind: {{json .Name}}
spec:
  runPolicy: {suspend: true}
  {{json .ReplicaField}}:
    {{- range .Roles}}
    {{json .}}:
      replicas: 1
      template:
        metadata: {labels: {{json $.Labels}}}
        spec:
          containers:
            - {name: {{json $.Container}}, image: {{json $.Image}}}
    {{- end}}
