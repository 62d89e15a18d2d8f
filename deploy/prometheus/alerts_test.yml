# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: no alert fires for two healthy servers during incremental learning
    interval: 1m
    input_series:
      - {series: 'up{job="somd", instance="a"}', values: 1+0x30}
      - {series: 'somd_calls_total{method="Score", code="OK"}', values: 0+1000x30}
      - {series: 'somd_calls_total{method="Score", code="INTERNAL"}', values: 0+0x30}
      - {series: 'somd_calls_total{method="Score", code="RESOURCE_EXHAUSTED"}', values: 0+10x30}
      - {series: 'somd_call_duration_seconds_bucket{method="Score", le="0.25"}', values: 0+999x30}
      - {series: 'somd_call_duration_seconds_bucket{method="Score", le="1"}', values: 0+1000x30}
      - {series: 'somd_call_duration_seconds_bucket{method="Score", le="+Inf"}', values: 0+1000x30}
      - {series: 'somd_call_duration_seconds_bucket{method="Train", le="1"}', values: 0+0x30}
      - {series: 'somd_call_duration_seconds_bucket{method="Train", le="+Inf"}', values: 0+100x30}
      - {series: somd_memory_reserved_bytes, values: 70+0x30}
      - {series: somd_memory_limit_bytes, values: 100+0x30}
      - {series: somd_store_problems, values: 0+0x30}
      - {series: 'somd_jobs_ended_total{state="succeeded"}', values: 0+1x30}
      - {series: 'somd_jobs_ended_total{state="failed"}', values: 1+0x30}
      - {series: 'somd_drift_size{model="pump"}', values: 0.9+0x30}
      - {series: 'somd_rows_total{model="pump", lookup="score"}', values: 0+1000x30}
      - {series: 'somd_failed_rows_total{model="pump"}', values: 0+10x30}
      - {series: 'somd_alarms_total{model="pump"}', values: 0+20x30}
      - {series: 'somd_expected_alarms_total{model="pump"}', values: 0+10x30}
      - {series: 'somd_alarms_total{model="low_traffic"}', values: 0+1x30}
      - {series: 'somd_expected_alarms_total{model="low_traffic"}', values: 0+0.1x30}
      - {series: 'somd_served_version{model="pump", instance="a"}', values: 2+1x30}
      - {series: 'somd_served_version{model="pump", instance="b"}', values: 1+1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: each fault fires its alert
    interval: 1m
    input_series:
      - {series: 'up{job="somd", instance="a"}', values: 0+0x30}
      - {series: 'somd_calls_total{method="Score", code="OK"}', values: 0+1000x30}
      - {series: 'somd_calls_total{method="Score", code="INTERNAL"}', values: 0+0x25 1+0x4}
      - {series: 'somd_calls_total{method="Score", code="RESOURCE_EXHAUSTED"}', values: 0+100x30}
      - {series: 'somd_call_duration_seconds_bucket{method="Score", le="0.25"}', values: 0+950x30}
      - {series: 'somd_call_duration_seconds_bucket{method="Score", le="1"}', values: 0+1000x30}
      - {series: 'somd_call_duration_seconds_bucket{method="Score", le="+Inf"}', values: 0+1000x30}
      - {series: somd_memory_reserved_bytes, values: 85+0x30}
      - {series: somd_memory_limit_bytes, values: 100+0x30}
      - {series: somd_store_problems, values: 1+0x30}
      - {series: 'somd_jobs_ended_total{state="failed"}', values: 0+0x25 1+0x4}
      - {series: 'somd_drift_size{model="pump", instance="a"}', values: 0.5+0x30}
      - {series: 'somd_drift_size{model="pump", instance="b"}', values: 1+0x30}
      - {series: 'somd_rows_total{model="pump", lookup="score"}', values: 0+1000x30}
      - {series: 'somd_failed_rows_total{model="pump"}', values: 0+100x30}
      # Neither replica exceeds the alarm threshold alone.
      - {series: 'somd_alarms_total{model="pump", instance="a"}', values: 0+3x30}
      - {series: 'somd_alarms_total{model="pump", instance="b"}', values: 0+3x30}
      - {series: 'somd_expected_alarms_total{model="pump", instance="a"}', values: 0+0.5x30}
      - {series: 'somd_expected_alarms_total{model="pump", instance="b"}', values: 0+0.5x30}
      - {series: 'somd_served_version{model="pump", instance="a"}', values: 2+1x30}
      - {series: 'somd_served_version{model="pump", instance="b"}', values: 1+0x30}
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="SomdDown"}', value: 1}
          - {labels: '{alertname="SomdInternalErrors"}', value: 1}
          - {labels: '{alertname="SomdRefusesCalls"}', value: 1}
          - {labels: '{alertname="SomdSlowLookups"}', value: 1}
          - {labels: '{alertname="SomdMemoryNearLimit"}', value: 1}
          - {labels: '{alertname="SomdStoreProblems"}', value: 1}
          - {labels: '{alertname="SomdTrainingFailed"}', value: 1}
          - {labels: '{alertname="SomdDrift", model="pump"}', value: 1}
          - {labels: '{alertname="SomdManyAlarms", model="pump"}', value: 1}
          - {labels: '{alertname="SomdRowsFail", model="pump"}', value: 1}
          - {labels: '{alertname="SomdReplicaStuck", model="pump"}', value: 1}

  - name: SomdDown fires for a job with no targets
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="SomdDown"}', value: 1}]
