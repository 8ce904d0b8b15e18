# An AppWrapper holds other objects, which are queued, retried and cleaned up as one job.
title: AppWrapper controller
order: 40
withoutIt: take appwrapper out of job-kinds
minKubernetes: 30
imageOption: appwrapper-image
debugLevel: "5"
module:
  path: github.com/project-codeflare/appwrapper
  version: v1.2.3
  sum: h1:AdRr0xguhZtmogIZS2yAU0a1EyhZyZd+AVLQM++qzbA=
  main: github.com/project-codeflare/appwrapper/cmd
  toolchain: go1.27.3
upstream:
  crds: [config/crd/bases/*.yaml]
  roles: [config/rbac/role.yaml, config/rbac/metrics_auth_role.yaml]
  webhooks: [config/webhook/manifests.yaml]
  dropRights:
    # Only cert-controller uses these, and it gets them for its own objects.
    - secrets
    - mutatingwebhookconfigurations.admissionregistration.k8s.io
    - validatingwebhookconfigurations.admissionregistration.k8s.io
    # Autopilot is off.
    - nodes
clusterRole: appwrapper-manager-role
webhookConfigs: {validating: appwrapper-validating-webhook-configuration, mutating: appwrapper-mutating-webhook-configuration}
# They keep a wrapped template from changing, and the manager asks for a waiting job's type and placement there.
trustsManager: true
lease: f134c674.codeflare.dev
creates: pods
ports: {webhook: 9443, metrics: 8443, health: 8081}
# Its webhook's port is compiled in.
firstHostPort: 9443
metrics: {tls: true, token: true}
certificate: {certController: true, mounts: [/tmp/k8s-metrics-server/serving-certs]}
kinds:
  - {group: workload.codeflare.dev, version: v1beta2, namespaced: true, name: AppWrapper, option: appwrapper}
finalizer:
  name: workload.codeflare.dev/finalizer
  kinds:
    - {group: workload.codeflare.dev, version: v1beta2, namespaced: true, name: AppWrapper}
