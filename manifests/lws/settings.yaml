args: [--config=/etc/charm/config.yaml]
