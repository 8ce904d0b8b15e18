{{- range .WebhookSets}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{json .Kind.Name}}
metadata:
  name: {{json .Name}}
  labels:
    control-plane: {{json $.Selector}}
webhooks:
  {{- range .Webhooks}}
  - name: {{json .Name}}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    clientConfig:
      caBundle: {{json $.Certificates.Store.Bundle}}
      service: {name: {{json $.Service}}, namespace: {{json $.Model}}, port: 443, path: {{json .Path}}}
    rules:
      - apiGroups: [{{json .Kind.Group}}]
        apiVersions: [{{json .Kind.Version}}]
        resources: [{{json .Kind.Resource}}]
        operations: {{json .Operations}}
        scope: "*"
    {{- with .Only}}
    objectSelector:
      matchExpressions: [{{json .}}]
    {{- end}}
  {{- else}} []
  {{- end}}
{{- end}}
