apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{json .Guard}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # No resourceNames: the deletion of a collection has no name, and is judged item by item.
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        operations: [DELETE]
        scope: "*"
  validations:
    - expression: {{json (printf "!(oldObject.metadata.name in %s)" (json .CRDs))}}
      reason: Forbidden
      message: {{json (printf "deleting this CRD would delete every job of its kind. To do that, run the purge-crds action of Juju application %s in model %s, or set its option protect-crds=false; if that application is gone, delete this policy and its binding" .Name .Model)}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{json .Guard}}
spec:
  policyName: {{json .Guard}}
  validationActions: [Deny]
