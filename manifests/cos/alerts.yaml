# tests/e2e/integrate causes each of these faults in the real controllers.
groups:
  # Targets with a pod label are single replicas, which come and go; the
  # Service has none.
  - name: availability
    rules:
      - alert: KubeflowServiceDown
        expr: up{pod=""} < 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.juju_application }} cannot be scraped"
          description: No controller pod has answered for five minutes, so jobs are probably refused. Run the diagnose action.
      - alert: KubeflowServiceIsNotStable
        expr: avg_over_time(up{pod=""}[10m]) < 0.5
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.juju_application }} keeps going down"
          description: More than half of the last ten minutes' scrapes failed. Look for restarts and memory limits.
  - name: admission
    rules:
      # A webhook answers 200 whatever goes wrong, and counts no error but a panic.
      - alert: TrainingWebhookErrors
        expr: sum without (pod) (rate(controller_runtime_webhook_panics_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A webhook of {{ $labels.job }} keeps panicking"
          description: Those submissions are refused with a panic for a reason. Read the controller's log.
      - alert: TrainingWebhookSlow
        expr: histogram_quantile(0.99, sum without (pod) (rate(controller_runtime_webhook_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Webhook {{ $labels.webhook }} is slow"
          description: One submission in a hundred takes over a second. Raise cpu-limit or replicas.
  - name: controllers
    rules:
      # Retries back off to 17 minutes apart, which the window must span.
      - alert: TrainingReconcileErrors
        expr: >-
          sum without (pod) (rate(controller_runtime_reconcile_errors_total[20m]))
          / sum without (pod, result) (rate(controller_runtime_reconcile_total[20m])) > 0.25
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.controller }} fails to reconcile"
          description: Over a quarter of its attempts end in an error. Read the controller's log.
      # Trainer and JobSet have a series for each priority in one queue.
      - alert: TrainingWorkQueueGrowing
        expr: sum without (pod, priority) (workqueue_depth) > 50 and sum without (pod, priority) (delta(workqueue_depth[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is falling behind"
          description: Its queue is long and still growing. Raise controller-threads and kube-api-qps.
      # A job counter first appears above zero, a step that increase() misses.
      - alert: TrainingJobsFailing
        expr: >-
          sum without (pod, job_namespace) (
          training_operator_jobs_failed_total unless training_operator_jobs_failed_total offset 1h or increase(training_operator_jobs_failed_total[1h])
          ) >= 5 unless sum without (pod, job_namespace) (
          training_operator_jobs_failed_total unless training_operator_jobs_failed_total offset 1h or increase(training_operator_jobs_failed_total[1h])
          ) <= sum without (pod, job_namespace) (
          training_operator_jobs_successful_total unless training_operator_jobs_successful_total offset 1h or increase(training_operator_jobs_successful_total[1h])
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Most {{ $labels.framework }} jobs fail"
          description: Five or more failed in the last hour, and fewer succeeded. Run list-jobs with state=failed.
      # Trainer counts nothing, but each TrainJob ends with its JobSet.
      - alert: TrainingJobsFailing
        expr: >-
          sum without (pod, namespace, jobset_name) (
          jobset_failed_total unless jobset_failed_total offset 1h or increase(jobset_failed_total[1h])
          ) >= 5 unless sum without (pod, namespace, jobset_name) (
          jobset_failed_total unless jobset_failed_total offset 1h or increase(jobset_failed_total[1h])
          ) <= sum without (pod, namespace, jobset_name) (
          jobset_completed_total unless jobset_completed_total offset 1h or increase(jobset_completed_total[1h])
          )
        for: 5m
        labels: {severity: warning, framework: jobset}
        annotations:
          summary: Most TrainJobs and JobSets fail
          description: Five or more failed in the last hour, and fewer succeeded. Run list-jobs with state=failed.
  - name: nodes
    rules:
      - alert: TrainingNodeSuspect
        expr: max without (pod, job, instance, job_namespace) (training_manager_node_suspect) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.node }} is suspect"
          description: New training jobs keep off it. Run diagnose for the evidence, and clear-nodes once it is repaired.
  # tests/e2e/queues and tests/e2e/usage cause these.
  - name: queues
    rules:
      # The manager also knows of jobs that are set aside, or that hold quota and do not run. Kueue's figures cover users' own queues.
      - alert: TrainingQueueStalled
        expr: >-
          max without (pod, job, instance) (training_manager_queue_stalled) > 0
          or on (cluster_queue) (max without (pod, job, instance, replica_role, status) (kueue_pending_workloads) > 0
          unless max without (pod, job, instance, replica_role) (kueue_admitted_active_workloads) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.cluster_queue }} runs no job"
          description: Jobs wait in it while none runs. It is held, they can never fit, or those that have its quota cannot start. Run list-jobs with state=queued,created.
  - name: usage
    rules:
      # Jobs run on while Kueue restarts, so its last figures stand for up to ten minutes. A flavor's name is APP.TYPE.DIGEST, or has no type.
      - record: cluster_queue:kueue_gpus:sum
        expr: >-
          sum by (cluster_queue, resource, type) (label_replace(label_replace(
          max by (cluster_queue, flavor, resource) (kueue_cluster_queue_resource_usage{resource=~"(?i).+/.*(gpu|accel|pu$|neuron).*|(nvidia|amd).com/.+|habana.ai/.+"})
          or max by (cluster_queue, flavor, resource) (last_over_time(kueue_cluster_queue_resource_usage{resource=~"(?i).+/.*(gpu|accel|pu$|neuron).*|(nvidia|amd).com/.+|habana.ai/.+"}[10m])),
          "type", "any", "", ""), "type", "$1", "flavor", "[^.]+[.]([^.]+)[.][^.]+")) > 0
      - record: cluster_queue:kueue_gpu_hours:1d
        expr: sum_over_time(cluster_queue:kueue_gpus:sum[24h:20s]) / 180
      # After a restart Kueue may give no figure for a LocalQueue until its use changes, so the last one stands.
      - record: namespace:kueue_gpus:sum
        expr: >-
          sum by (namespace, resource, type) (label_replace(label_replace(
          max by (namespace, name, flavor, resource) (kueue_local_queue_resource_usage{resource=~"(?i).+/.*(gpu|accel|pu$|neuron).*|(nvidia|amd).com/.+|habana.ai/.+"})
          or max by (namespace, name, flavor, resource) (last_over_time(kueue_local_queue_resource_usage{resource=~"(?i).+/.*(gpu|accel|pu$|neuron).*|(nvidia|amd).com/.+|habana.ai/.+"}[10m])),
          "type", "any", "", ""), "type", "$1", "flavor", "[^.]+[.]([^.]+)[.][^.]+")) > 0
          or max by (namespace, resource, type) (namespace:kueue_gpus:sum
          unless on (namespace) last_over_time(kueue_local_queue_resource_usage[10m]) and on (namespace) last_over_time(kueue_local_queue_status[10m]))
      - record: namespace:kueue_gpu_hours:1d
        expr: sum_over_time(namespace:kueue_gpus:sum[24h:20s]) / 180
      - record: cluster_queue:kueue_wait_seconds:mean1h
        expr: >-
          sum by (cluster_queue) (increase(kueue_admission_wait_time_seconds_sum[1h]))
          / (sum by (cluster_queue) (increase(kueue_admission_wait_time_seconds_count[1h])) > 0)
      - record: cluster_queue:kueue_wait_seconds:p90_1h
        expr: histogram_quantile(0.9, sum by (cluster_queue, le) (increase(kueue_admission_wait_time_seconds_bucket[1h]))) >= 0
