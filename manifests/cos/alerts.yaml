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
      - alert: TrainingWebhookErrors
        expr: sum without (code, pod) (rate(controller_runtime_webhook_requests_total{code=~"5.."}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Webhook {{ $labels.webhook }} is failing"
          description: Submissions get server errors. Read the controller's log.
      - alert: TrainingWebhookSlow
        expr: histogram_quantile(0.99, sum without (pod) (rate(controller_runtime_webhook_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Webhook {{ $labels.webhook }} is slow"
          description: One submission in a hundred takes over a second. Raise cpu-limit or replicas.
  - name: controllers
    rules:
      - alert: TrainingReconcileErrors
        expr: >-
          sum without (pod) (rate(controller_runtime_reconcile_errors_total[5m]))
          / sum without (pod, result) (rate(controller_runtime_reconcile_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.controller }} fails to reconcile"
          description: Over a quarter of its attempts end in an error. Read the controller's log.
      - alert: TrainingWorkQueueGrowing
        expr: sum without (pod) (workqueue_depth) > 50 and sum without (pod) (delta(workqueue_depth[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is falling behind"
          description: Its queue is long and still growing. Raise controller-threads and kube-api-qps.
      - alert: TrainingJobsFailing
        # The counter of successes does not exist until a job has succeeded.
        expr: >-
          sum without (pod, job_namespace) (increase(training_operator_jobs_failed_total[1h])) >= 5
          unless sum without (pod, job_namespace) (increase(training_operator_jobs_failed_total[1h]))
          <= sum without (pod, job_namespace) (increase(training_operator_jobs_successful_total[1h]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Most {{ $labels.framework }} jobs fail"
          description: Five or more failed in the last hour, and fewer succeeded. Run list-jobs with state=failed.
