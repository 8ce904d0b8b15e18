# Each case has one series that should alert and one that should not. These test
# waits and thresholds; tests/e2e/integrate shows that real faults make such series.
rule_files: [../../../../manifests/cos/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="down"}', values: 1 0x20}
      - {series: 'up{job="fine"}', values: 1x20}
      - {series: 'up{job="replaced", pod="a"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="KubeflowServiceIsNotStable", job="down"}', value: 1}
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="KubeflowServiceDown", job="down"}', value: 1}
          - {labels: '{alertname="KubeflowServiceIsNotStable", job="down"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'controller_runtime_webhook_panics_total{job="failing"}', values: 0+5x20}
      - {series: 'controller_runtime_webhook_panics_total{job="once"}', values: 0 1x19}
      - {series: 'controller_runtime_webhook_latency_seconds_bucket{webhook="slow", le="1"}', values: 0+5x20}
      - {series: 'controller_runtime_webhook_latency_seconds_bucket{webhook="slow", le="5"}', values: 0+10x20}
      - {series: 'controller_runtime_webhook_latency_seconds_bucket{webhook="slow", le="+Inf"}', values: 0+10x20}
      - {series: 'controller_runtime_webhook_latency_seconds_bucket{webhook="fine", le="1"}', values: 0+10x20}
      - {series: 'controller_runtime_webhook_latency_seconds_bucket{webhook="fine", le="+Inf"}', values: 0+10x20}
    promql_expr_test:
      - expr: count by (alertname, job, webhook) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TrainingWebhookErrors", job="failing"}', value: 1}
          - {labels: '{alertname="TrainingWebhookSlow", webhook="slow"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'controller_runtime_reconcile_errors_total{controller="failing"}', values: 0+5x30}
      - {series: 'controller_runtime_reconcile_total{controller="failing", result="error"}', values: 0+5x30}
      - {series: 'controller_runtime_reconcile_total{controller="failing", result="success"}', values: 0+5x30}
      - {series: 'controller_runtime_reconcile_errors_total{controller="fine"}', values: 0+1x30}
      - {series: 'controller_runtime_reconcile_total{controller="fine", result="success"}', values: 0+50x30}
      # A job's retries end up 17 minutes apart.
      - {series: 'controller_runtime_reconcile_errors_total{controller="backing-off"}', values: 0 14 15x3 16x4 17x10 18x10}
      - {series: 'controller_runtime_reconcile_total{controller="backing-off", result="error"}', values: 0 14 15x3 16x4 17x10 18x10}
      - {series: 'controller_runtime_reconcile_errors_total{controller="recovered"}', values: 0 50x30}
      - {series: 'controller_runtime_reconcile_total{controller="recovered", result="error"}', values: 0 50x30}
      - {series: 'workqueue_depth{controller="behind"}', values: 60+10x30}
      - {series: 'workqueue_depth{controller="split", priority="0"}', values: 10+1x30}
      - {series: 'workqueue_depth{controller="split", priority="-100"}', values: 45x30}
      - {series: 'workqueue_depth{controller="catching-up"}', values: 900-10x30}
    promql_expr_test:
      - expr: count by (alertname, controller) (ALERTS{alertstate="firing"})
        eval_time: 28m
        exp_samples:
          - {labels: '{alertname="TrainingReconcileErrors", controller="failing"}', value: 1}
          - {labels: '{alertname="TrainingReconcileErrors", controller="backing-off"}', value: 1}
          - {labels: '{alertname="TrainingWorkQueueGrowing", controller="split"}', value: 1}
          - {labels: '{alertname="TrainingWorkQueueGrowing", controller="behind"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'training_operator_jobs_failed_total{framework="never-succeeds"}', values: 0+1x30}
      - {series: 'training_operator_jobs_failed_total{framework="mostly-fails"}', values: 0+3x30}
      - {series: 'training_operator_jobs_successful_total{framework="mostly-fails"}', values: 0+1x30}
      - {series: 'training_operator_jobs_failed_total{framework="busy"}', values: 0+1x30}
      - {series: 'training_operator_jobs_successful_total{framework="busy"}', values: 0+9x30}
      - {series: 'training_operator_jobs_failed_total{framework="one-off"}', values: 0 1x29}
      - {series: 'training_operator_jobs_failed_total{framework="all-at-once"}', values: _ _ 5x90}
      - {series: 'jobset_failed_total{namespace="a", jobset_name="a"}', values: _ _ 1x90}
      - {series: 'jobset_failed_total{namespace="a", jobset_name="b"}', values: _ _ 1x90}
      - {series: 'jobset_failed_total{namespace="a", jobset_name="c"}', values: _ _ 1x90}
      - {series: 'jobset_failed_total{namespace="b", jobset_name="a"}', values: _ _ 1x90}
      - {series: 'jobset_failed_total{namespace="b", jobset_name="b"}', values: _ _ 1x90}
      - {series: 'jobset_completed_total{namespace="a", jobset_name="d"}', values: _ _ 1x90}
    promql_expr_test:
      - expr: count by (alertname, framework) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="TrainingJobsFailing", framework="never-succeeds"}', value: 1}
          - {labels: '{alertname="TrainingJobsFailing", framework="mostly-fails"}', value: 1}
          - {labels: '{alertname="TrainingJobsFailing", framework="all-at-once"}', value: 1}
          - {labels: '{alertname="TrainingJobsFailing", framework="jobset"}', value: 1}
      - expr: ALERTS{framework=~"all-at-once|jobset"}
        eval_time: 70m
        exp_samples: []

  - interval: 1m
    input_series:
      - {series: 'training_manager_node_suspect{node="bad", job_namespace="a", pod="x"}', values: 1x20}
      - {series: 'training_manager_node_suspect{node="bad", job_namespace="b", pod="y"}', values: 1x20}
      - {series: 'training_manager_node_suspect{node="cleared", job_namespace="a"}', values: 1x2 stale}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TrainingNodeSuspect", node="bad"}', value: 1}
