title: Trainer
order: 30
requires: [jobset]
withoutIt: take trainjob out of job-kinds
# Its validation rules, and JobSet's, use "namespace" as a field name in CEL.
minKubernetes: 32
imageOption: trainer-image
debugLevel: "5"
module:
  path: github.com/kubeflow/trainer/v2
  version: v2.4.0
  sum: h1:QL+9BMNcyXHbdB0HzZHsD3Eb8uEwmQHg0OffAnJVa8E=
  main: github.com/kubeflow/trainer/v2/cmd/trainer-controller-manager
  toolchain: go1.27.3
upstream:
  crds: [manifests/base/crds/trainer.kubeflow.org_*.yaml]
  roles: [manifests/base/rbac/role.yaml]
  webhooks: [manifests/base/webhook/manifests.yaml]
  runtimes: [manifests/base/runtimes/*_distributed.yaml, manifests/base/runtimes/torchtune/*/*.yaml, manifests/base/runtimes/data-cache/torch_*.yaml]
  dropRights:
    # cert-controller is off, and its Lease is in the model's namespace.
    - mutatingwebhookconfigurations.admissionregistration.k8s.io
    - validatingwebhookconfigurations.admissionregistration.k8s.io
    - leases.coordination.k8s.io
    # Only feature gates need these.
    - services
    - deployments.apps
    - tokenreviews.authentication.k8s.io
    - subjectaccessreviews.authorization.k8s.io
    - podgroups.scheduling.k8s.io
    - workloads.scheduling.k8s.io
  webhookSelectors:
    clustertrainingruntimes.trainer.kubeflow.org: &unless-opted-out {key: trainer.kubeflow.org/webhook-validation, operator: NotIn, values: [disabled]}
    trainingruntimes.trainer.kubeflow.org: *unless-opted-out
clusterRole: kubeflow-trainer-controller-manager
webhookConfigs: {validating: validator.trainer.kubeflow.org, mutating: defaulter.trainer.kubeflow.org}
lease: trainer.kubeflow.org
creates: jobsets.jobset.x-k8s.io
ports: {webhook: 9443, metrics: 8443, health: 8081}
firstHostPort: 29450
metrics: {tls: true}
certificate: {ca: kubeflow-trainer-ca}
rates:
  upstream: {qps: 50, burst: 100}
  tuned: {qps: 400, burst: 800}
featureGates:
  TrainJobStatus: []
  OptimizationJob: [TrainJobStatus]
  TrainJobDynamicResourceAllocation: []
  TrainJobWorkloadAwareScheduling: []
gateMinKubernetes: {TrainJobDynamicResourceAllocation: 34, TrainJobWorkloadAwareScheduling: 37}
gateKinds:
  TrainJobWorkloadAwareScheduling: {group: scheduling.k8s.io, version: v1beta1, name: Workload, resource: workloads}
kinds:
  - {group: trainer.kubeflow.org, version: v1alpha1, namespaced: true, name: TrainJob, option: trainjob}
runtimeKind: {group: trainer.kubeflow.org, version: v1alpha1, name: ClusterTrainingRuntime}
