# For clusters without admission policies. Nothing is ever called: the match
# condition looks up a key that is not there, and the API server refuses the job
# with that key in its answer.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{json .Name}}
webhooks:
  {{- range .Refusals}}
  - name: {{json (print .Resource ".job-kinds.training-operator")}}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    matchPolicy: Exact
    matchConditions:
      - name: job-kinds
        expression: {{json (printf "(%s) ? false : {'': true}[%q]" .Allowed .Message)}}
    clientConfig:
      service: {name: never-called, namespace: {{json $.Model}}, port: 443}
    rules:
      - apiGroups: [{{json .Group}}]
        apiVersions: [{{json .Version}}]
        resources: [{{json .Resource}}]
        operations: [CREATE]
        scope: "*"
  {{- end}}
