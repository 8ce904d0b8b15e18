# JobSet runs the pods of a TrainJob.
title: JobSet
order: 20
withoutIt: take trainjob out of job-kinds
shareable: true
minKubernetes: 32
imageOption: jobset-image
debugLevel: "5"
module:
  path: sigs.k8s.io/jobset
  version: v0.13.0
  sum: h1:/owgnrzDStY7gd0ZeUF2AkwF9t2pyAujG2x47l9gAeA=
  main: sigs.k8s.io/jobset
  toolchain: go1.27.3
upstream:
  crds: [config/components/crd/bases/*.yaml]
  # The second lets it check the token of whoever asks for its metrics.
  roles: [config/components/rbac/role.yaml, config/components/rbac/auth_proxy_role.yaml]
  webhooks: [config/components/webhook/manifests.yaml]
  dropRights:
    # cert-controller is off.
    - mutatingwebhookconfigurations.admissionregistration.k8s.io
    - validatingwebhookconfigurations.admissionregistration.k8s.io
    # Only a feature gate needs these.
    - podgroups.scheduling.k8s.io
    - workloads.scheduling.k8s.io
  webhookSelectors:
    pods: {key: jobset.sigs.k8s.io/jobset-name, operator: Exists}
clusterRole: jobset-manager-role
webhookConfigs: {validating: jobset-validating-webhook-configuration, mutating: jobset-mutating-webhook-configuration}
lease: 6d4f6a47.jobset.x-k8s.io
creates: jobs.batch
ports: {webhook: 9443, metrics: 8443, health: 8081}
firstHostPort: 29460
metrics: {tls: true, token: true}
rates:
  upstream: {qps: 500, burst: 500}
featureGates:
  ElasticJobSet: []
  ExecutionAttemptsTracking: []
  InPlaceRestart: []
  JobSetActiveDeadlineSeconds: []
  JobSetWorkloadAwareSchedulingAPI: []
  RestartJob: []
gateMinKubernetes: {JobSetWorkloadAwareSchedulingAPI: 37}
gateKinds:
  JobSetWorkloadAwareSchedulingAPI: {group: scheduling.k8s.io, version: v1beta1, name: Workload, resource: workloads}
kinds:
  - {group: jobset.x-k8s.io, version: v1alpha2, namespaced: true, name: JobSet, option: trainjob, internal: true}
