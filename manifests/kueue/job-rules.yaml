{{- if .Config.Enabled "trainjob"}}
# Kueue is built against Trainer 2.2, and drops newer fields when it admits a TrainJob.
# The job then never starts, as its JobSet cannot change, and it keeps its quota.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{json (print .Model "-" .App "-kueue-job-rules")}}}
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Exact
    objectSelector:
      matchExpressions: [{key: {{json .QueueLabel}}, operator: Exists}]
    resourceRules:
      - {apiGroups: [trainer.kubeflow.org], apiVersions: [v1alpha1], resources: [trainjobs], operations: [CREATE, UPDATE], scope: "*"}
  matchConditions:
    - name: enters-a-queue
      expression: >-
        {{json .QueueLabel}} in object.metadata.?labels.orValue({}) &&
        (oldObject == null || object.spec != oldObject.spec || !({{json .QueueLabel}} in oldObject.metadata.?labels.orValue({})))
  variables:
    - {name: spec, expression: dyn(object).spec}
    - {name: patches, expression: "variables.spec.?runtimePatches.orValue([])"}
    - name: resources
      expression: >-
        variables.patches.exists(p, p.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.orValue([]).exists(j,
        [j.?template.?spec.?template.?spec.orValue({})].exists(pod, (pod.?containers.orValue([]) + pod.?initContainers.orValue([])).exists(c, has(c.resources)))))
    - name: field
      expression: >-
        has(variables.spec.trainer) && has(variables.spec.trainer.resourceClaimsPerNode) ? 'resourceClaimsPerNode' : variables.resources ? 'resources' :
        '%s'.format([variables.patches]).find(r'"(schedulerName|resourceClaims|terminationGracePeriodSeconds|bindMountOptions|defaultUser)":|"user":\d').find('[a-zA-Z]+')
  validations:
    - expression: variables.field == ''
      messageExpression: "'Kueue would drop the field ' + variables.field + ', and this TrainJob would never start: set that in its runtime instead'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{json (print .Model "-" .App "-kueue-job-rules")}}}
spec: {policyName: {{json (print .Model "-" .App "-kueue-job-rules")}}, validationActions: [Deny]}
{{- end}}
