# Swaps this charm into the Charmed Kubeflow bundle, and adds observability:
#   make charm && juju deploy kubeflow --trust --overlay examples/kubeflow-overlay.yaml
applications:
  training-operator:
    charm: ../dist/training-operator_amd64.charm
    channel: ""
    scale: 1
    trust: true
    options:
      replicas: 2
  grafana-agent-k8s:
    charm: grafana-agent-k8s
    channel: 1/stable
    scale: 1
    trust: true
relations:
  - [training-operator:metrics-endpoint, grafana-agent-k8s:metrics-endpoint]
  - [training-operator:grafana-dashboard, grafana-agent-k8s:grafana-dashboards-consumer]
  - [training-operator:logging, grafana-agent-k8s:logging-provider]
