{{- if .Config.Queues}}
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: {{json .App}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: low}
value: -100
description: Starts after jobs that name no priority.
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: normal}
value: 0
description: The same as naming no priority.
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: high}
value: 100
description: Starts before other waiting jobs, and stops none.
{{- end}}
{{- range $queue := .Config.Queues}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: {{json .Name}}}
spec:
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: {{json .Namespaces}}}
  {{- if .Borrow}}
  cohortName: {{json $.App}}
  {{- end}}
  preemption: {withinClusterQueue: Never, reclaimWithinCohort: {{if .Borrow}}Any{{else}}Never{{end}}}
  resourceGroups:
    - coveredResources:
        {{- range $name, $_ := .Quota}}
        - {{json $name}}
        {{- end}}
      flavors:
        - name: {{json $.App}}
          resources:
            {{- range $name, $amount := .Quota}}
            - {name: {{json $name}}, nominalQuota: {{json $amount}}}
            {{- end}}
{{- range .Namespaces}}
---
# A queue of this name takes the jobs that name none.
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: default, namespace: {{json .}}}
spec:
  clusterQueue: {{json $queue.Name}}
{{- end}}
{{- end}}
