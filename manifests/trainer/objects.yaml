apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{json .ClusterRole}}
rules:
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, optimizationjobs, trainingruntimes, trainjobs]
    verbs: [get, list, patch, update, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes/finalizers, trainingruntimes/finalizers, trainjobs/finalizers, trainjobs/status]
    verbs: [get, patch, update]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [create, delete, get, list, patch, update, watch]
  # Host files and SSH keys for MPI runtimes. Trainer watches both in every namespace.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [create, get, list, patch, update, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch, update, watch]
  # Gang scheduling, and what it takes to size a gang.
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [create, delete, get, list, patch, update, watch]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
---
# The Kubeflow SDK compares its version with this.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kubeflow-trainer-public
data:
  kubeflow_trainer_version: {{json .Module.Version}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubeflow-trainer-public
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeflow-trainer-public]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubeflow-trainer-public
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubeflow-trainer-public}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
