# The charm's own controller, from manager/ and internal/manager. It runs on the unit's image.
title: manager
order: 60
ports: {webhook: 9443, metrics: 8080, health: 8081}
firstHostPort: 29490
upstream:
  crds: [crd.yaml]
