# An identity that may read /metrics and nothing else, for a controller that
# always asks for one.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{json .Scraper}}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{json .Scraper}}
  annotations:
    kubernetes.io/service-account.name: {{json .Scraper}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{json (print .Model "-" .Scraper)}}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{json (print .Model "-" .Scraper)}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{json (print .Model "-" .Scraper)}}}
subjects:
  - {kind: ServiceAccount, name: {{json .Scraper}}, namespace: {{json .Model}}}
