# The operator fills this in for each PyTorchJob worker. Its own version has no
# security context, so a restricted namespace refuses the pod.
- name: init-pytorch
  image: {{"{{.InitContainerImage}}"}}
  imagePullPolicy: IfNotPresent
  command:
    - sh
    - -c
    - {{"tries=0; until nslookup {{.MasterAddr}}; do [ $((tries += 1)) -lt $((2 * {{.MaxTries}})) ] || exit 1; sleep 1; done"}}
  resources:
    requests: {cpu: 50m, memory: 10Mi}
    limits: {cpu: 100m, memory: 20Mi}
  securityContext:
    runAsNonRoot: true
    {{- if not .AssignedUsers}}
    runAsUser: 65534
    {{- end}}
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
