apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{json .Name}}
spec:
  failurePolicy: Fail
  matchConstraints:
    # Exact, so that mpi-operator's v2beta1 MPIJobs pass.
    matchPolicy: Exact
    resourceRules:
      {{- range .Refusals}}
      - apiGroups: [{{json .Group}}]
        apiVersions: [{{json .Version}}]
        resources: [{{json .Resource}}]
        operations: [CREATE]
        scope: "*"
      {{- end}}
  validations:
    {{- range .Refusals}}
    - expression: {{json (printf "request.kind.kind != %q || %s" .Name .Allowed)}}
      message: {{json .Message}}
      reason: Forbidden
    {{- end}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{json .Name}}
spec:
  policyName: {{json .Name}}
  validationActions: [Deny]
