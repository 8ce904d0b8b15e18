# Refuses JobSets that would crash or stall their controller. Numbers and times
# that it cannot decode never get past its own webhooks, which have no exceptions.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{json (print .Model "-" .App "-jobset-job-rules")}}}
spec:
  matchConditions:
    - {name: spec-changes, expression: "has(object.spec) && (oldObject == null || object.spec != oldObject.?spec.orValue(null))"}
  matchConstraints:
    resourceRules:
      - {apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets], operations: [CREATE, UPDATE], scope: "*"}
    matchPolicy: Exact
  failurePolicy: Ignore
  variables:
    - {name: text, expression: "'%s'.format([dyn(object).spec])"}
    - name: resources
      expression: variables.text.findAll('"(limits|requests|overhead)":[{][^}]*')
    - name: others
      expression: variables.text.findAll('"(capacity|allocatedResources)":[{][^}]*|"(divisor|sizeLimit)":[^,}]*')
    - name: badQuantity
      expression: (variables.resources + variables.others).join().find(r'"[^"]*":"[-+]?[\d.]+[eE][-+]?(\d*\.|0*[1-9]\d{3})\d*"')
  validations:
    - expression: object.spec.?replicatedJobs.orValue([]).map(j, int(j.replicas)).sum() <= 10000
      message: the replicas of replicatedJobs must be at most 10000 in all
    - expression: variables.badQuantity == ''
      messageExpression: "'the controller cannot read the quantity ' + variables.badQuantity + ': write it like 512Mi or 1.5'"
    # Only a new JobSet is given the default.
    - expression: oldObject == null || has(object.spec.successPolicy) || !oldObject.?spec.?successPolicy.hasValue()
      message: "successPolicy cannot be removed: the JobSet would never complete"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{json (print .Model "-" .App "-jobset-job-rules")}}}
spec: {policyName: {{json (print .Model "-" .App "-jobset-job-rules")}}, validationActions: [Deny]}
