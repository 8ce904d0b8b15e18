# What KWOK does in the place of a simulated node's kubelet. No two stages match the same object.
# A pod's patch carries its resourceVersion, so that a late one cannot hit a new pod of the same name.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-ready}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq: {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          conditions:
          {{ range NodeConditions }}
          - {type: {{ .type }}, status: {{ Quote .status }}, reason: {{ .reason }}, message: {{ Quote .message }},
             lastHeartbeatTime: {{ Quote Now }}, lastTransitionTime: {{ Quote Now }}}
          {{ end }}
---
# Beside renewing its lease, a kubelet posts its status every five minutes.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-report}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq: {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: In, values: ["True"]}
  delay: {durationMilliseconds: 240000, jitterDurationMilliseconds: 360000}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          conditions:
          {{ range NodeConditions }}
          - {type: {{ .type }}, lastHeartbeatTime: {{ Quote Now }}}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-start}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Pending]}
      - jq: {key: '.spec.nodeName | test("^(rejecting|runtimeless)-")', operator: In, values: ["false"]}
  steps:
    - patch:
        subresource: status
        template: |
          {{ $now := Quote Now }}
          metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }}}
          status:
            phase: Running
            startTime: {{ $now }}
            hostIP: {{ NodeIPWith .spec.nodeName }}
            podIP: {{ PodIP }}
            conditions:
            {{ range list "PodReadyToStartContainers" "Initialized" "ContainersReady" "Ready" }}
            - {type: {{ . }}, status: "True", lastTransitionTime: {{ $now }}}
            {{ end }}
            initContainerStatuses:
            {{ range .spec.initContainers }}
            - name: {{ Quote .name }}
              image: {{ Quote .image }}
              ready: true
              {{ if .restartPolicy }}
              started: true
              state: {running: {startedAt: {{ $now }}}}
              {{ else }}
              started: false
              state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ $now }}, finishedAt: {{ $now }}}}
              {{ end }}
            {{ end }}
            containerStatuses:
            {{ range .spec.containers }}
            - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: true, started: true, state: {running: {startedAt: {{ $now }}}}}
            {{ end }}
---
# The node's device plugin fails. As with a real kubelet, the status has no container.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-reject}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Pending]}
      - jq: {key: '.spec.nodeName | startswith("rejecting-")', operator: In, values: ["true"]}
  steps:
    - patch:
        subresource: status
        template: |
          metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }}}
          status:
            phase: Failed
            reason: UnexpectedAdmissionError
            message: "Pod was rejected: Allocate failed due to no healthy devices present; cannot allocate unhealthy devices nvidia.com/gpu, which is unexpected"
            conditions: null
---
# The node's containerd lacks the handler of the pod's RuntimeClass.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-no-runtime}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Pending]}
      - jq: {key: .status.startTime, operator: DoesNotExist}
      - jq: {key: '.spec.nodeName | startswith("runtimeless-")', operator: In, values: ["true"]}
  steps:
    - event:
        type: Warning
        reason: FailedCreatePodSandBox
        message: 'Failed to create pod sandbox: rpc error: code = Unknown desc = failed to get sandbox runtime: no runtime for "nvidia" is configured'
    - patch:
        subresource: status
        template: |
          metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }}}
          status: {startTime: {{ Quote Now }}}
---
# The node lifecycle controller has marked the pod, and its node is back.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-ready-again}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: '.metadata.annotations["sandbox.example.com/exit-code"]', operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Running]}
      - jq: {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  steps:
    - patch:
        subresource: status
        template: |
          metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }}}
          status: {conditions: [{type: Ready, status: "True", lastTransitionTime: {{ Quote Now }}}]}
---
# The containers have exited, and the pod's restart policy starts them again.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-restart}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: '.metadata.annotations["sandbox.example.com/exit-code"]', operator: Exists}
      - jq: {key: .status.phase, operator: In, values: [Running]}
      - jq:
          key: .spec.restartPolicy == "Always" or (.spec.restartPolicy == "OnFailure" and .metadata.annotations["sandbox.example.com/exit-code"] != "0")
          operator: In
          values: ["true"]
  steps:
    - patch:
        subresource: status
        template: |
          {{ $now := Quote Now }}
          {{ $code := index .metadata.annotations "sandbox.example.com/exit-code" }}
          metadata:
            resourceVersion: {{ Quote .metadata.resourceVersion }}
            annotations: {sandbox.example.com/exit-code: null}
          status:
            containerStatuses:
            {{ range .status.containerStatuses }}
            - name: {{ Quote .name }}
              image: {{ Quote .image }}
              ready: true
              started: true
              restartCount: {{ add1 (toString .restartCount) }}
              state: {running: {startedAt: {{ $now }}}}
              lastState:
                terminated: {exitCode: {{ $code }}, reason: {{ eq $code "0" | ternary "Completed" "Error" }},
                             startedAt: {{ Quote .state.running.startedAt }}, finishedAt: {{ $now }}}
            {{ end }}
---
# The containers have exited for good.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-end}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: '.metadata.annotations["sandbox.example.com/exit-code"]', operator: Exists}
      - jq: {key: .status.phase, operator: In, values: [Pending, Running]}
      - jq:
          key: >-
            .metadata.deletionTimestamp != null or (.status.phase == "Running" and (.spec.restartPolicy == "Never"
            or (.spec.restartPolicy == "OnFailure" and .metadata.annotations["sandbox.example.com/exit-code"] == "0")))
          operator: In
          values: ["true"]
  steps:
    - patch:
        subresource: status
        template: |
          {{ $now := Quote Now }}
          {{ $code := index .metadata.annotations "sandbox.example.com/exit-code" }}
          {{ $ok := eq $code "0" }}
          metadata: {resourceVersion: {{ Quote .metadata.resourceVersion }}}
          status:
            phase: {{ ternary "Succeeded" "Failed" $ok }}
            conditions:
            - {type: PodReadyToStartContainers, status: "False", lastTransitionTime: {{ $now }}}
            {{ range list "ContainersReady" "Ready" }}
            - {type: {{ . }}, status: "False", reason: {{ ternary "PodCompleted" "PodFailed" $ok }}, lastTransitionTime: {{ $now }}}
            {{ end }}
            initContainerStatuses:
            {{ range .status.initContainerStatuses }}
            {{ if .state.running }}
            - {name: {{ Quote .name }}, image: {{ Quote .image }}, started: false,
               state: {terminated: {exitCode: 0, reason: Completed, startedAt: {{ Quote .state.running.startedAt }}, finishedAt: {{ $now }}}}}
            {{ else }}
            - {{ toJson . }}
            {{ end }}
            {{ end }}
            containerStatuses:
            {{ range .status.containerStatuses }}
            - name: {{ Quote .name }}
              image: {{ Quote .image }}
              started: false
              restartCount: {{ .restartCount }}
              lastState: {{ toJson .lastState }}
              state:
                terminated: {exitCode: {{ $code }}, reason: {{ ternary "Completed" "Error" $ok }},
                             startedAt: {{ Quote .state.running.startedAt }}, finishedAt: {{ $now }}}
            {{ end }}
---
# The containers of a deleted pod die of SIGTERM, or of SIGKILL if they outlast the grace period.
# pod-end reports that, unless the node has fallen silent meanwhile.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-signal}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionTimestamp, operator: Exists}
      - jq: {key: '.metadata.annotations["sandbox.example.com/exit-code"]', operator: DoesNotExist}
      - jq: {key: .status.phase, operator: In, values: [Pending, Running]}
  delay:
    durationFrom:
      jq:
        # The timestamp is the end of the grace period, rounded down to a second.
        expression: >-
          .metadata | select(.annotations["sandbox.example.com/stop-seconds"])
          | (.annotations["sandbox.example.com/stop-seconds"] | tonumber) as $seconds
          | (.deletionTimestamp | fromdate) + 1 + ([$seconds - .deletionGracePeriodSeconds, 0] | min) | todate
  steps:
    - patch:
        template: |
          {{ $seconds := dig "annotations" "sandbox.example.com/stop-seconds" "0" .metadata | atoi }}
          {{ $grace := toString .metadata.deletionGracePeriodSeconds | atoi }}
          metadata:
            resourceVersion: {{ Quote .metadata.resourceVersion }}
            annotations: {sandbox.example.com/exit-code: "{{ lt $seconds $grace | ternary 143 137 }}"}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-remove}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .metadata.deletionGracePeriodSeconds > 0, operator: In, values: ["true"]}
      - jq: {key: .status.phase, operator: In, values: [Succeeded, Failed]}
  steps:
    - delete: true
