apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{json .Account}}
  labels:
    app: {{json .Account}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{json .Binding}}
  labels:
    app: {{json .App}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{json .ClusterRole}}}
subjects:
  - {kind: ServiceAccount, name: {{json .Account}}, namespace: {{json .Model}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{json .Account}}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, update]
  {{- if .Certificate.CertController}}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{json .Secret}}]
    verbs: [get, update]
  {{- end}}
  {{- range .Settings.NamespaceRules}}
  - {{json .}}
  {{- end}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{json .Account}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{json .Account}}}
subjects:
  - {kind: ServiceAccount, name: {{json .Account}}, namespace: {{json .Model}}}
