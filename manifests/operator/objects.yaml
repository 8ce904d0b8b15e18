apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{json .ClusterRole}}
rules:
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [create, delete, get, list, patch, update, watch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs/status, mpijobs/status, paddlejobs/status, pytorchjobs/status, tfjobs/status, xgboostjobs/status]
    verbs: [get, patch, update]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs/finalizers, mpijobs/finalizers, paddlejobs/finalizers, pytorchjobs/finalizers, tfjobs/finalizers, xgboostjobs/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [events, pods]
    verbs: [create, delete, get, list, patch, update, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [create, delete, get, list, watch]
  # Elastic PyTorch jobs.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [create, delete, get, list, patch, update, watch]
  # Gang scheduling.
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [create, delete, get, list, patch, update, watch]
  # An MPI launcher gets a host file, and an account that may exec into its workers.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, list, update, watch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, get, list, watch]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, roles]
    verbs: [create, list, update, watch]
  # The embedded cert-controller, which cannot be turned off.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [validator.training-operator.kubeflow.org]
    verbs: [get, update]
