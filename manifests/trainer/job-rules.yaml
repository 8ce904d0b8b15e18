# Refuses TrainJobs and runtimes that would crash or stall Trainer, by the
# methods that operator/job-rules.yaml explains.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{json (print .Model "-" .App "-trainer-job-rules")}}}
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - {apiGroups: [trainer.kubeflow.org], apiVersions: [v1alpha1], resources: [trainjobs, trainingruntimes, clustertrainingruntimes], operations: [CREATE, UPDATE], scope: "*"}
  matchConditions:
    - {name: spec-changes, expression: "has(object.spec) && (oldObject == null || object.spec != oldObject.?spec.orValue(null))"}
  variables:
    - {name: spec, expression: dyn(object).spec}
    - {name: jobs, expression: "variables.spec.?template.?spec.?replicatedJobs.orValue([])"}
    - {name: text, expression: "'%s'.format([variables.spec])"}
    - name: resources
      expression: variables.text.findAll('"(limits|requests|overhead)":[{][^}]*')
    - name: claims
      expression: variables.text.findAll('"(capacity|allocatedResources)":[{][^}]*')
    - name: sizes
      expression: variables.text.findAll('"(divisor|sizeLimit)":[^,}]*')
    - {name: quantities, expression: (variables.resources + variables.claims + variables.sizes).join()}
    - name: badQuantity
      expression: variables.quantities.find(r'"[^"]*":"[-+]?[\d.]+[eE][-+]?(\d*\.|0*[1-9]\d{3})\d*"')
    - name: badNumbers
      expression: >-
        variables.text.findAll(r'"\w+":[-\d, \[]*\d{10,}').filter(f, !variables.quantities.contains(f) &&
        !f.matches('^"(runAs|fsGroup|supplemental|user|defaultUser|seconds|toleration|expiration|activeDeadline|terminationGrace)') &&
        f.findAll(r'-?\d{10,}').exists(n, double(n) > 2147483647.0 || double(n) < -2147483648.0))
    - name: badTimes
      expression: >-
        variables.text.findAll('"last(Probe|Transition)Time":"[^"]*"').filter(f,
        !f.matches(r'":"[-\d]+T[\d:]{8}([.,]\d+)?(Z|[-+]([01]\d|2[0-3]):[0-5]\d)"$'))
  validations:
    - expression: variables.badQuantity == ''
      messageExpression: "'the controller cannot read the quantity ' + variables.badQuantity + ': write it like 512Mi or 1.5'"
    - expression: size(variables.badTimes) == 0
      messageExpression: "'the controller cannot read the time ' + variables.badTimes[0] + ': write it like 2006-01-02T15:04:05Z'"
    - expression: size(variables.badNumbers) == 0
      messageExpression: "'the controller cannot read the number ' + variables.badNumbers[0].replace('[', '') + ': it must fit in 32 bits'"
    - expression: object.kind == 'TrainJob' || variables.text.findAll(r'"\w+":[-\d, \[]*\d\.').all(f, variables.quantities.contains(f))
      message: "the controller cannot read a number with a decimal point: write whole numbers"
    - expression: variables.spec.?trainer.?numNodes.orValue(0) <= 100000 && variables.spec.?mlPolicy.?numNodes.orValue(0) <= 100000
      message: numNodes must be at most 100000
    - expression: variables.jobs.map(j, int(j.replicas)).sum() <= 10000
      message: the replicas of replicatedJobs must be at most 10000 in all
    - expression: variables.jobs.all(j, [j.?template.?spec.?parallelism.orValue(1)].all(n, n >= 0 && n * j.replicas <= 100000))
      message: a replicated job's replicas times parallelism must be from 0 to 100000
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{json (print .Model "-" .App "-trainer-job-rules")}}}
spec: {policyName: {{json (print .Model "-" .App "-trainer-job-rules")}}, validationActions: [Deny]}
