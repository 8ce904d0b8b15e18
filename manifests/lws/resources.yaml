# A namespace that uses the cache binds this to a ServiceAccount of the same name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeflow-trainer-cache-initializer
rules:
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [create, get, list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [create, get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [create, delete, get, list, watch]}
