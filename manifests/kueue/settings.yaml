args: [--config=/etc/charm/config.yaml]
rules:
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
namespaceRules:
  {{- /* Without the first it is ready, and never admits a job. */}}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
notes:
  {{- if .Config.Enabled "mpijob"}}
  - MPIJobs pass by every quota, as Kueue cannot queue them; take mpijob out of job-kinds to prevent that
  {{- end}}
externalConfig:
  {{- range .EnabledKinds}}{{if and .Option (not .Internal) (ne .Name "MPIJob")}}
  - {value: {{.Group}}/{{lower .Name}}, otherwise: those jobs pass by every quota}
  {{- end}}{{end}}
  {{- if .Config.Queues}}
  - {value: IgnoreUndeclared, otherwise: a job waits for ever if it requests a resource that its quota does not name}
  {{- end}}
