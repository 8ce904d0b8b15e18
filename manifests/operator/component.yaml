# The Kubeflow training operator, v1. Its names are the Python charm's.
title: training operator
order: 10
withoutIt: take the v1 kinds out of job-kinds
suffix: ""
imageOption: training-operator-image
debugLevel: debug
module:
  path: github.com/kubeflow/training-operator
  version: v1.9.3
  sum: h1:aaSHqskOtCY8Dn8sVd+l9p5XAczW6O0nYMPjVLAw/lc=
  main: github.com/kubeflow/training-operator/cmd/training-operator.v1
upstream:
  crds: [manifests/base/crds/kubeflow.org_*.yaml]
  roles: [manifests/base/rbac/role.yaml]
  webhooks: [manifests/base/webhook/manifests.yaml]
  imageSources: [pkg/config/config.go]
  # Only cert-controller uses these, and it gets them for its own objects.
  dropRights: [secrets, validatingwebhookconfigurations.admissionregistration.k8s.io]
clusterRole: training-operator
webhookConfigs: {validating: validator.training-operator.kubeflow.org}
lease: 1ca428e5.training-operator.kubeflow.org
creates: pods
ports: {webhook: 9443, metrics: 8080, health: 8081}
firstHostPort: 29440
metrics: {job: ""}
certificate: {ca: training-operator-ca, certController: true}
rates:
  upstream: {threads: 1, qps: 20, burst: 30}
  tuned: {threads: 8, qps: 400, burst: 800}
kinds:
  - {group: kubeflow.org, version: v1, namespaced: true, name: PyTorchJob, option: pytorchjob, replicaField: pytorchReplicaSpecs, container: pytorch, roles: [Master]}
  - {group: kubeflow.org, version: v1, namespaced: true, name: TFJob, option: tfjob, replicaField: tfReplicaSpecs, container: tensorflow, roles: [Worker]}
  - {group: kubeflow.org, version: v1, namespaced: true, name: MPIJob, option: mpijob, replicaField: mpiReplicaSpecs, container: mpi, roles: [Launcher, Worker], sharedWith: mpi-operator}
  - {group: kubeflow.org, version: v1, namespaced: true, name: XGBoostJob, option: xgboostjob, replicaField: xgbReplicaSpecs, container: xgboost, roles: [Master]}
  - {group: kubeflow.org, version: v1, namespaced: true, name: PaddleJob, option: paddlejob, replicaField: paddleReplicaSpecs, container: paddle, roles: [Worker]}
  - {group: kubeflow.org, version: v1, namespaced: true, name: JAXJob, option: jaxjob, replicaField: jaxReplicaSpecs, container: jax, roles: [Worker]}
