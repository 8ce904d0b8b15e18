{{- define "metadata"}}
  labels:
    control-plane: {{json .Selector}}
    {{- /* As in common/webhooks.yaml. */}}
    app.kubernetes.io/managed-by: juju
    app.juju.is/created-by: {{json .App}}
    model.juju.is/name: {{json .Model}}
    model.juju.is/id: {{json .ModelUUID}}
{{- end}}
{{- $server := printf "admissionReviewVersions: [v1]\n    matchPolicy: Exact\n    clientConfig:\n      caBundle: %s\n      service:\n        name: %s\n        namespace: %s\n        port: 443\n        path:" (json .Certificates.Store.Bundle) (json .Service) (json .Model)}}
{{- $queues := .QueueWebhooks}}
{{- $users := .UserRules}}
{{- $notAProbe := printf "{matchExpressions: [{key: %q, operator: DoesNotExist}]}" .ProbeLabel}}
{{- $byController := printf "(request.userInfo.username.startsWith(%q) || request.userInfo.username.startsWith('system:serviceaccount:') && authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed())" (print "system:serviceaccount:" .Model ":")}}
{{- $keepsFields := and .Config.UsesKueue (.Config.Enabled "trainjob")}}
{{- $ownPatches := "['kueue.x-k8s.io/manager', 'charm.training-operator/manager']"}}
{{- $isChild := "object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))"}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{json .WebhookConfigs.Mutating}}
  {{- template "metadata" .}}
webhooks:
  {{- if $queues}}
  # It labels a job before Kueue's webhook sees it, and is called again to put its patch of a TrainJob after Kueue's.
  - name: jobs.manager.charm.training-operator
    {{$server}} /mutate-queued-job
    failurePolicy: Fail
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      {{- range .QueuedKinds}}
      - {apiGroups: [{{json .Group}}], apiVersions: [{{json .Version}}], resources: [{{json .Resource}}], operations: [CREATE], scope: "*"}
      {{- else}} []
      {{- end}}
    matchConditions:
      - {name: queued-namespace, expression: {{json $queues.InQueue}}}
      - {name: not-a-controllers-child, expression: {{json (print "!(" $isChild " && " $byController ")")}}}
  - name: updates.manager.charm.training-operator
    {{$server}} /mutate-updated-job
    failurePolicy: Fail
    sideEffects: None
    objectSelector: {matchExpressions: [{key: {{json .QueueLabel}}, operator: Exists}]}
    rules:
      {{- range .QueuedKinds}}
      - {apiGroups: [{{json .Group}}], apiVersions: [{{json .Version}}], resources: [{{json .Resource}}], operations: [UPDATE], scope: "*"}
      {{- else}} []
      {{- end}}
    matchConditions:
      - {name: queued-namespace, expression: {{json $queues.InQueue}}}
      - name: changes-the-spec-or-a-hold
        expression: >-
          !has(object.metadata.deletionTimestamp) && (object.?spec != oldObject.?spec ||
          object.metadata.?annotations[?{{json $queues.HoldAnnotation}}] != oldObject.metadata.?annotations[?{{json $queues.HoldAnnotation}}] ||
          object.metadata.?labels[?{{json $queues.HeldLabel}}] != oldObject.metadata.?labels[?{{json $queues.HeldLabel}}]) &&
          !{{$byController}}
  {{- with $queues.GatesPod}}
  # While this one is down, pods start at once. They are counted afterwards.
  - name: gpu-pods.manager.charm.training-operator
    {{$server}} /mutate-gpu-pod
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
    objectSelector: {matchExpressions: [{key: kueue.x-k8s.io/podset, operator: DoesNotExist}]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
    matchConditions:
      - {name: has-gpus-of-a-quota, expression: {{json .}}}
      # A pod that has its node cannot have a gate.
      - name: can-wait
        expression: >-
          object.spec.?nodeName.orValue('') == '' && !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet')
  {{- end}}
  - name: workloads.manager.charm.training-operator
    {{$server}} /mutate-workload
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    rules:
      - {apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [workloads], operations: [CREATE], scope: "*"}
    matchConditions:
      - {name: queued-namespace, expression: {{json $queues.InQueue}}}
      - {name: not-a-dry-run, expression: "!request.dryRun"}
  {{- if .Config.Placement}}
  # While this one is down, Kueue's gate stays in the job's pod templates.
  - name: starts.manager.charm.training-operator
    {{$server}} /mutate-started-job
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    objectSelector: {matchExpressions: [{key: {{json .QueueLabel}}, operator: Exists}]}
    rules:
      {{- range .QueuedKinds}}
      - {apiGroups: [{{json .Group}}], apiVersions: [{{json .Version}}], resources: [{{json .Resource}}], operations: [UPDATE], scope: "*"}
      {{- else}} []
      {{- end}}
    matchConditions:
      - {name: queued-namespace, expression: {{json $queues.InQueue}}}
      - name: may-start-the-job
        expression: >-
          (oldObject.spec.?suspend.orValue(false) || oldObject.spec.?runPolicy.?suspend.orValue(false)) && object.spec != oldObject.spec &&
          {{$byController}}
  {{- end}}
  {{- if and .Config.Placement .V1Kinds}}
  - name: events.manager.charm.training-operator
    {{$server}} /mutate-event
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 1
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [events], operations: [CREATE, UPDATE], scope: "*"}
    matchConditions:
      - name: gated-pod-of-a-v1-job
        expression: >-
          object.?reason.orValue('') == 'SchedulingGated' && object.involvedObject.?apiVersion.orValue('') == 'kubeflow.org/v1' &&
          {{$queues.InQueue}}
  {{- end}}
  {{- end}}
  {{- if $keepsFields}}
  # It is called only if Kueue's update has changed what the job's owner wrote.
  - name: trainjobs.manager.charm.training-operator
    {{$server}} /mutate-trainjob
    failurePolicy: Fail
    sideEffects: None
    objectSelector: {matchExpressions: [{key: {{json .QueueLabel}}, operator: Exists}]}
    rules:
      - {apiGroups: [trainer.kubeflow.org], apiVersions: [v1alpha1], resources: [trainjobs], operations: [UPDATE], scope: "*"}
    matchConditions:
      - name: kueue-drops-a-field
        expression: >-
          (object.spec.?trainer != oldObject.spec.?trainer ||
          object.spec.?runtimePatches.orValue([]).filter(p, !(p.manager in {{$ownPatches}})).map(p, p.?trainingRuntimeSpec) !=
          oldObject.spec.?runtimePatches.orValue([]).filter(p, !(p.manager in {{$ownPatches}})).map(p, p.?trainingRuntimeSpec)) &&
          {{$byController}}
  {{- end}}
  {{- if and $queues (.Config.Enabled "trainjob")}}
  # It is called only for a TrainJob that has told Kueue to avoid some nodes.
  - name: jobsets.manager.charm.training-operator
    {{$server}} /mutate-jobset
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets], operations: [CREATE, UPDATE], scope: "*"}
    matchConditions:
      - name: avoids-nodes
        expression: >-
          object.spec.?replicatedJobs.orValue([]).exists(j,
          j.?template.?spec.?template.?metadata.?annotations[?'charm.training-operator/request'].orValue('').contains('"avoid"')) &&
          (oldObject == null || object.spec != oldObject.spec)
  {{- end}}
  {{- /* Before its first pod is ready, these would only hold each job up until their timeout. */}}
  {{- if .ServesJobs}}
  {{- if .Config.Enabled "mpijob"}}
  - name: mpijobs.manager.charm.training-operator
    {{$server}} /mutate-mpijob
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    objectSelector: {{$notAProbe}}
    rules:
      - {apiGroups: [kubeflow.org], apiVersions: [v1], resources: [mpijobs], operations: [CREATE], scope: "*"}
  {{- end}}
  {{- if .V1Kinds}}
  - name: resume.manager.charm.training-operator
    {{$server}} /mutate-resume
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    rules:
      - {apiGroups: [kubeflow.org], apiVersions: [v1], resources: [{{range .V1Kinds}}{{json .Resource}}, {{end}}], operations: [UPDATE], scope: "*"}
    matchConditions:
      - name: resumed
        expression: >-
          oldObject.?spec.?runPolicy.?suspend.orValue(false) &&
          (!object.?spec.?runPolicy.?suspend.orValue(false) || {{json .ResumeLabel}} in oldObject.metadata.?labels.orValue({}))
      # Kueue tries again when operator/queue-rules.yaml refuses it.
      - name: by-hand
        expression: >-
          !request.userInfo.username.startsWith({{json (print "system:serviceaccount:" .Model ":")}}) &&
          (object.kind == 'MPIJob' || !({{json .QueueLabel}} in object.metadata.?labels.orValue({})))
  {{- end}}
  # It comes after a job has its queue. The policy in objects.yaml backs it.
  - name: users.manager.charm.training-operator
    {{$server}} /mutate-job
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    objectSelector: {{$notAProbe}}
    rules: {{json $users.OfEnabledKinds}}
    matchConditions:
      - {name: needs-a-name, expression: {{json $users.NeedsName}}}
  - name: job-pods.manager.charm.training-operator
    {{$server}} /mutate-job-pod
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
    matchConditions:
      - name: pod-of-a-job
        expression: >-
          object.metadata.?labels.orValue({}).exists(key, key in [
          {{- if .V1Kinds}}'training.kubeflow.org/job-name', {{end}}
          {{- if .Config.Enabled "trainjob"}}'jobset.sigs.k8s.io/jobset-name', {{end}}
          {{- if .Config.Enabled "appwrapper"}}'workload.codeflare.dev/appwrapper', {{end}}])
  {{- else if not (or $queues $keepsFields)}} []
  {{- end}}
  {{- if $queues}}
  # It comes last, to be called once. While it is down, the scheduler picks the node of a pod without Kueue's gate.
  - name: pods.manager.charm.training-operator
    {{$server}} /mutate-pod
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
    reinvocationPolicy: IfNeeded
    objectSelector: {matchExpressions: [{key: kueue.x-k8s.io/podset, operator: Exists}]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
    matchConditions:
      - {name: queued-namespace, expression: {{json $queues.InQueue}}}
      - name: placed
        expression: >-
          object.spec.?schedulingGates.orValue([]).exists(g, g.name == 'kueue.x-k8s.io/topology') ||
          object.metadata.?annotations[?'charm.training-operator/unpinned'].orValue('true') != 'true' ||
          'charm.training-operator/pinned' in object.metadata.?annotations.orValue({})
  {{- end}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{json .WebhookConfigs.Validating}}
  {{- template "metadata" .}}
webhooks:
  # Hooks send a dry-run ConfigMap through this one, to see that the API server reaches the manager.
  - name: probe.manager.charm.training-operator
    {{$server}} /validate-probe
    failurePolicy: Fail
    sideEffects: None
    objectSelector: {matchLabels: { {{- json .ProbeLabel}}: {{json .Selector -}} }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE], scope: "*"}
  {{- if not .Cluster.HasPolicies}}
  # This stands for the policy in objects.yaml, and is never called: see charm/refusal-webhook.yaml.
  - name: users.manager.charm.training-operator
    {{$server}} /validate-probe
    failurePolicy: Fail
    sideEffects: None
    rules: {{json $users.OfAllKinds}}
    matchConditions:
      - {name: forged-user, expression: {{json (printf "(%s) ? {'': true}[%q] : false" $users.IsForged $users.Refusal)}}}
  {{- end}}
  - name: hangs.manager.charm.training-operator
    {{$server}} /validate-hang-timeout
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    rules: {{json $users.OfEnabledKinds}}
    matchConditions:
      - name: sets-a-hang-timeout
        expression: >-
          'charm.training-operator/hang-timeout' in object.metadata.?annotations.orValue({}) && (oldObject == null ||
          object.metadata.annotations[?'charm.training-operator/hang-timeout'] != oldObject.metadata.?annotations[?'charm.training-operator/hang-timeout'])
  {{- if .Config.Enabled "trainjob"}}
  - name: runtimes.manager.charm.training-operator
    {{$server}} /validate-runtime
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
    rules:
      - {apiGroups: [trainer.kubeflow.org], apiVersions: [v1alpha1], resources: [trainingruntimes, clustertrainingruntimes], operations: [UPDATE, DELETE], scope: "*"}
    matchConditions:
      # Hooks make the same comparison before they write.
      - {name: not-the-charm, expression: {{json (printf "request.userInfo.username != %q" (print "system:serviceaccount:" .Model ":" .App))}}}
  {{- end}}
  {{- if $queues}}
  - name: jobs.manager.charm.training-operator
    {{$server}} /validate-queued-job
    failurePolicy: Fail
    sideEffects: None
    rules:
      {{- range .QueuedKinds}}
      - {apiGroups: [{{json .Group}}], apiVersions: [{{json .Version}}], resources: [{{json .Resource}}], operations: [CREATE, UPDATE], scope: "*"}
      {{- else}} []
      {{- end}}
    # Controllers, deletions and finalizers go on while the manager is down.
    matchConditions:
      - {name: queued-namespace, expression: {{json $queues.InQueue}}}
      - name: changes-what-is-counted
        expression: >-
          oldObject == null || !has(object.metadata.deletionTimestamp) && !request.userInfo.username.endsWith(':generic-garbage-collector') &&
          (object.?spec != oldObject.?spec || object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences ||
          object.metadata.?labels[?{{json .QueueLabel}}] != oldObject.metadata.?labels[?{{json .QueueLabel}}])
      - {name: not-a-controller, expression: {{json (print "!((oldObject != null || " $isChild ") && " $byController ")")}}}
  {{- if .V1Kinds}}
  - name: scale.manager.charm.training-operator
    {{$server}} /validate-scale
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [kubeflow.org], apiVersions: [v1], resources: [pytorchjobs/scale, paddlejobs/scale, jaxjobs/scale], operations: [UPDATE], scope: "*"}
    matchConditions:
      - {name: queued-namespace, expression: {{json $queues.InQueue}}}
      - {name: grows, expression: "object.spec.?replicas.orValue(0) > oldObject.spec.?replicas.orValue(0)"}
  {{- end}}
  {{- with $queues.InStrictQueue}}
  - name: strict.manager.charm.training-operator
    {{$server}} /validate-queued-job
    failurePolicy: Fail
    sideEffects: None
    rules:
      - {apiGroups: [kubeflow.org], apiVersions: [v1], resources: [mpijobs], operations: [CREATE], scope: "*"}
    matchConditions:
      - {name: strict-namespace, expression: {{json .}}}
  {{- end}}
  - name: warnings.manager.charm.training-operator
    {{$server}} /validate-queued-job
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    objectSelector: {matchExpressions: [{key: {{json .QueueLabel}}, operator: Exists}]}
    rules:
      {{- range .QueuedKinds}}
      - {apiGroups: [{{json .Group}}], apiVersions: [{{json .Version}}], resources: [{{json .Resource}}], operations: [CREATE], scope: "*"}
      {{- else}} []
      {{- end}}
    matchConditions:
      - {name: other-namespace, expression: {{json (print "!(" $queues.InQueue ")")}}}
  {{- end}}
