name: training-operator
display-name: Training Operator
summary: Runs distributed training jobs on Kubernetes with Kubeflow's operators.
description: |
  Deploys the Kubeflow training operator for PyTorch, TensorFlow, MPI, XGBoost,
  Paddle and JAX jobs and, on request, Kubeflow Trainer v2 with JobSet.

  The charm is active only when jobs are admitted and a controller runs them. No
  hook deletes a user's job or its CRD, and the CRDs are guarded against deletion
  by others. Actions explain, suspend, prune and convert jobs. Deploy it with
  --trust.
charm-user: non-root
assumes:
  - k8s-api
  - juju >= 3.4
provides:
  metrics-endpoint:
    interface: prometheus_scrape
    optional: true
  grafana-dashboard:
    interface: grafana_dashboard
    optional: true
  provide-cmr-mesh:
    interface: cross_model_mesh
    optional: true
requires:
  dashboard-links:
    interface: kubeflow_dashboard_links
    optional: true
  service-mesh:
    interface: service_mesh
    limit: 1
    optional: true
  require-cmr-mesh:
    interface: cross_model_mesh
    optional: true
  logging:
    interface: loki_push_api
    optional: true
  certificates:
    interface: tls-certificates
    limit: 1
    optional: true
