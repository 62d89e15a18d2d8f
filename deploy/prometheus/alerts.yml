# Alerts for servers that Prometheus scrapes as the job "somd". Metrics: docs/monitoring.md.
groups:
  - name: somd-servers
    rules:
      - alert: SomdDown
        expr: up{job="somd"} == 0 or absent(up{job="somd"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: somd cannot be scraped. It is down, or it rejects the Prometheus token.

      - alert: SomdInternalErrors
        expr: sum by (job, instance) (increase(somd_calls_total{code="INTERNAL"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Calls failed with INTERNAL on {{ $labels.instance }}. See its log for the cause.

      - alert: SomdRefusesCalls
        expr: |
          sum by (job, instance, method) (rate(somd_calls_total{code="RESOURCE_EXHAUSTED"}[5m]))
            > 0.05 * sum by (job, instance, method) (rate(somd_calls_total[5m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of {{ $labels.method }} calls exceed a resource limit on {{ $labels.instance }}.

      # Latency grows with the row count, so raise the threshold for large requests.
      - alert: SomdSlowLookups
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (
            rate(somd_call_duration_seconds_bucket{method=~"FindBmu|Score|ModelInfer"}[5m])
          )) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of lookups on {{ $labels.instance }} take more than 250 ms.

      # The last eighth of the memory limit is reserved for lookups.
      - alert: SomdMemoryNearLimit
        expr: somd_memory_reserved_bytes > 0.8 * somd_memory_limit_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 80% of the memory limit is reserved on {{ $labels.instance }}. Training may soon be rejected.

      - alert: SomdStoreProblems
        expr: somd_store_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Part of the data directory is unreadable on {{ $labels.instance }}. Run `som list`.

      - alert: SomdTrainingFailed
        expr: increase(somd_jobs_ended_total{state="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A training job has failed on {{ $labels.instance }}. Run `som jobs`.

  # These rules aggregate over all replicas.
  - name: somd-models
    rules:
      - alert: SomdDrift
        expr: max by (job, model) (somd_drift_size) >= 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The input of {{ $labels.model }} has drifted. Run `som drift` for details.

      # The margin of 20 prevents false positives on a low-traffic model.
      - alert: SomdManyAlarms
        expr: |
          sum by (job, model) (increase(somd_alarms_total[10m]))
            > 3 * sum by (job, model) (increase(somd_expected_alarms_total[10m])) + 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model }} flags over three times as many rows as expected.

      - alert: SomdRowsFail
        expr: |
          sum by (job, model) (rate(somd_failed_rows_total[5m]))
            > 0.05 * sum by (job, model) (rate(somd_rows_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the rows sent to {{ $labels.model }} fail.

      # During incremental learning, served versions differ between servers but all keep advancing.
      - alert: SomdReplicaStuck
        expr: |
          max by (job, model) (somd_served_version) != min by (job, model) (somd_served_version)
            and min by (job, model) (changes(somd_served_version[5m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Servers serve different versions of {{ $labels.model }}, and one is not syncing.
