{{- range .WebhookSets}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{json .Kind.Name}}
metadata:
  name: {{json .Name}}
  labels:
    control-plane: {{json $.Selector}}
    {{- /* Juju's admission webhook cannot label these, so its clean-up would
           take the pods and leave webhooks that refuse every job. */}}
    app.kubernetes.io/managed-by: juju
    app.juju.is/created-by: {{json $.App}}
    model.juju.is/name: {{json $.Model}}
    model.juju.is/id: {{json $.ModelUUID}}
webhooks:
  {{- range .Webhooks}}
  - name: {{json .Name}}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    clientConfig:
      caBundle: {{json $.Certificates.Store.Bundle}}
      service: {name: {{json $.Service}}, namespace: {{json $.Model}}, port: 443, path: {{json .Path}}}
    rules: [{{json .Rule}}]
    matchConditions:
      {{- /* Deleting a job, and changing its finalizers or owners, must work while the pods are down. */}}
      - name: not-a-deletion
        expression: "request.operation != 'UPDATE' || !has(object.metadata.deletionTimestamp) && (object.?spec != oldObject.?spec || object.?status != oldObject.?status || object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations)"
      {{- if $.TrustsManager}}
      - name: not-the-manager
        expression: {{json (printf "request.userInfo.username != %q" $.Manager.User)}}
      {{- end}}
      {{- with $.OnlyNamespace $.Config}}
      {{- /* Not a namespaceSelector, which some clouds rewrite. */}}
      - name: watch-namespace
        expression: {{json (printf "request.namespace == %q" .)}}
      {{- end}}
    {{- with .Selector}}
    objectSelector:
      matchExpressions: [{{json .}}]
    {{- end}}
  {{- else}} []
  {{- end}}
{{- end}}
