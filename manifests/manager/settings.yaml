{{- $users := .UserRules -}}
args:
  - {{json (print "--model=" .Model)}}
  - {{json (print "--application=" .App)}}
  - --webhook-port={{.Ports.Webhook}}
  - --metrics-port={{.Ports.Metrics}}
  - --health-port={{.Ports.Health}}
  {{- with .Config.LogLevel}}
  - {{json (print "--log-level=" .)}}
  {{- end}}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- /* Lost nodes. A pod's owners say whether it belongs to a job. */}}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- if or (.Config.Enabled "trainjob") (.Config.Enabled "appwrapper")}}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get]}
  {{- end}}
  {{- if .Config.Enabled "appwrapper"}}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get]}
  {{- end}}
  {{- /* Runs, and the warnings about a new job. A kind's rights outlast its option, since the manager hears of that later. */}}
  - {apiGroups: [charm.training-operator], resources: [trainingruns], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  {{- range $users.OfAllKinds}}
  - {apiGroups: {{json .APIGroups}}, resources: {{json .Resources}}, verbs: [list, watch]}
  {{- end}}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainingruntimes, clustertrainingruntimes], verbs: [get]}
  {{- /* Deadlines, resuming, gates, bad nodes and hangs. A job's volumes say whether other nodes can hold it. */}}
  - {apiGroups: [""], resources: [pods], verbs: [get, patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  {{- range $users.OfEnabledKinds}}
  - {apiGroups: {{json .APIGroups}}, resources: {{json .Resources}}, verbs: [get, patch]}
  {{- end}}
  {{- range .V1Kinds}}
  - {apiGroups: [{{json .Group}}], resources: [{{json (print .Resource "/status")}}], verbs: [patch]}
  {{- end}}
  {{- if .Config.Enabled "trainjob"}}
  - {apiGroups: [batch], resources: [jobs], verbs: [patch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets/status], verbs: [patch]}
  {{- end}}
  {{- if .Config.UsesKueue}}
  - {apiGroups: [""], resources: [namespaces, limitranges], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceclaimtemplates], verbs: [list, watch]}
  {{- /* What a job's RuntimeClass demands of a node. */}}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/status, admissionchecks/status], verbs: [patch]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, localqueues, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [get, list, watch, create, patch, delete]
  {{- range .QueuedKinds}}
  - {apiGroups: [{{json .Group}}], resources: [{{json .Resource}}], verbs: [get, list, watch, update, patch]}
  {{- end}}
  {{- end}}
namespaceRules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{json .Application.SettingsRef.Name}}], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{json .Application.ReportRef.Name}}], verbs: [list, watch, create, patch]}
  - {apiGroups: [""], resources: [events], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
