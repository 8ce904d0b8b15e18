apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{json .Base}}
  labels:
    control-plane: {{json .Selector}}
    {{- range $key, $value := .Version}}
    {{json $key}}: {{json $value}}
    {{- end}}
  annotations: {{json .DeploymentAnnotations}}
spec:
  replicas: {{json .Config.Replicas}}
  revisionHistoryLimit: 3
  paused: false
  {{- if .ReplacesOthers}}
  # Those pods stop at once, so the Service must lead to their successors first.
  minReadySeconds: 2
  {{- end}}
  selector:
    matchLabels:
      control-plane: {{json .Selector}}
  strategy:
    type: RollingUpdate
    {{- if .Config.HostNetwork}}
    # A node's ports are free only once the old pod has gone.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else}}
    # No pod goes before its successor is ready, and all go at about the same time.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
    {{- end}}
  template:
    metadata:
      labels: {{json .PodLabels}}
      annotations:
        # The API server is outside the mesh, and must reach the webhook itself.
        sidecar.istio.io/inject: "false"
        traffic.sidecar.istio.io/excludeInboundPorts: {{json (print .Ports.Webhook)}}
        {{- range $key, $value := .PodAnnotations}}
        {{json $key}}: {{json $value}}
        {{- end}}
    spec:
      serviceAccountName: {{json .Account}}
      terminationGracePeriodSeconds: 20
      enableServiceLinks: false
      {{- if .Config.HostNetwork}}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end}}
      securityContext:
        runAsNonRoot: true
        fsGroup: {{json .Group}}
        seccompProfile: {type: RuntimeDefault}
      {{- with .NodeSelector}}
      nodeSelector: {{json .}}
      {{- end}}
      {{- with .Tolerations}}
      tolerations: {{json .}}
      {{- end}}
      {{- with .Config.PriorityClass}}
      priorityClassName: {{json .}}
      {{- end}}
      {{- with .PullSecrets}}
      imagePullSecrets:
        {{- range .}}
        - name: {{json .}}
        {{- end}}
      {{- end}}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              control-plane: {{json .Selector}}
      containers:
        - name: training-operator
          image: {{json .Image}}
          command: {{json (slice .Command 0 1)}}
          args: {{json (slice .Command 1)}}
          env:
            - name: MY_POD_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
            - name: MY_POD_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
            {{- if .Launch.HasPebble}}
            - {name: PEBBLE, value: /var/lib/pebble/charm}
            {{- end}}
            {{- with .GoMemoryLimit}}
            - {name: GOMEMLIMIT, value: {{json .}}}
            {{- end}}
          ports:
            {{- with .Ports.Metrics}}
            - {name: metrics, protocol: TCP, containerPort: {{json .}}}
            {{- end}}
            {{- with .Ports.Webhook}}
            - {name: webhook-server, protocol: TCP, containerPort: {{json .}}}
            {{- end}}
            {{- range $name, $port := .Settings.ExtraPorts}}
            - {name: {{json $name}}, protocol: TCP, containerPort: {{json $port}}}
            {{- end}}
          {{- if or .Config.Resources.Requests .Config.Resources.Limits}}
          resources: {{json .Config.Resources}}
          {{- end}}
          {{- with .Ports.Health}}
          readinessProbe:
            httpGet: {path: /readyz, port: {{json .}}}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: {{json .}}}
            initialDelaySeconds: 15
            periodSeconds: 20
            timeoutSeconds: 3
          {{- end}}
          # Keeps answering until the API server has moved to the new pod.
          lifecycle:
            preStop:
              {{- if ge .Cluster.Minor 30}}
              sleep: {seconds: 5}
              {{- else}}
              exec: {command: [sleep, "5"]}
              {{- end}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: {{json .UserID}}
            runAsGroup: {{json .Group}}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs, readOnly: true}
            {{- range .Certificate.Mounts}}
            - {name: cert, mountPath: {{json .}}, readOnly: true}
            {{- end}}
            - {name: files, mountPath: /etc/charm, readOnly: true}
            {{- if .Parts}}
            - {name: parts, mountPath: /parts, readOnly: true}
            - {name: program, mountPath: /program}
            {{- end}}
            {{- if .Launch.HasPebble}}
            # Pebble reads no layer but the charm's, whatever the image brings.
            - {name: pebble, mountPath: /var/lib/pebble/charm}
            - {name: layers, mountPath: /var/lib/pebble/charm/layers, readOnly: true}
            {{- end}}
      volumes:
        - name: cert
          secret:
            secretName: {{json .Secret}}
            defaultMode: 0440
            items:
              - {key: {{json .CertKey}}, path: tls.crt}
              - {key: {{json .KeyKey}}, path: tls.key}
        - name: files
          configMap: {name: {{json .ConfigMap}}}
        {{- with .Parts}}
        - name: parts
          projected:
            sources:
              {{- range .}}
              - configMap: {name: {{json .}}}
              {{- end}}
        - name: program
          emptyDir: {sizeLimit: 256Mi}
        {{- end}}
        {{- if .Launch.HasPebble}}
        - name: pebble
          emptyDir: {sizeLimit: 64Mi}
        - name: layers
          projected:
            defaultMode: 0440
            # The charm's layer comes last, so that targets merged into it while it runs win.
            sources:
              - secret:
                  name: {{json .LogSecret}}
                  optional: true
                  items: [{key: layer.yaml, path: 001-log-targets.yaml}]
              - configMap:
                  name: {{json .ConfigMap}}
                  items: [{key: layer.yaml, path: 002-training-operator.yaml}]
        {{- end}}
