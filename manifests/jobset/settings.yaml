args: [--config=/etc/charm/config.yaml]
rules:
  # Upstream's role lacks this, and it cannot repair exclusive placement without it.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch, update]}
