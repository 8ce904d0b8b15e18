{{- if .Cluster.HasPolicies}}
# The manager's webhook names who submits a job. While it is down, this keeps anyone from writing another's name.
{{- $name := print .Model "-" .App "-job-users"}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{json $name}}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules: {{json .UserRules.OfAllKinds}}
  validations:
    - expression: {{json (print "!(" .UserRules.IsForged ")")}}
      message: {{json .UserRules.Refusal}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{json $name}}}
spec: {policyName: {{json $name}}, validationActions: [Deny]}
{{- end}}
