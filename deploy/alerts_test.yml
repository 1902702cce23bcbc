# For `promtool test rules`. Each case lists every alert that fires. The clock starts at 0.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: all is well
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_ranges_leaderless{job="tenure", instance="n1"}', values: 0x70}
      - {series: 'tenure_ready{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_member_up{job="tenure", instance="n1", member="n2"}', values: 1x70}
      - {series: 'tenure_member_lag_entries{job="tenure", instance="n1", member="n2"}', values: 9000x70}
      - {series: 'tenure_clock_fault{job="tenure", instance="n1"}', values: 0x70}
      - {series: 'tenure_member_clock_offset_seconds{job="tenure", instance="n1", member="n2"}', values: 0.3x70}
      - {series: 'tenure_member_round_trip_seconds{job="tenure", instance="n1", member="n2"}', values: 0.2x70}
      - {series: 'tenure_takeovers_total{job="tenure", instance="n1"}', values: 3x70}
      - {series: 'tenure_ranges{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_disk_slowest_write_seconds{job="tenure", instance="n1"}', values: 0.4x70}
      - {series: 'tenure_election_timeout_seconds{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_disk_free_bytes{job="tenure", instance="n1"}', values: 500000000x70}
      - {series: 'tenure_disk_low_bytes{job="tenure", instance="n1"}', values: 400000000x70}
      - {series: 'tenure_certificate_expiry_timestamp_seconds{job="tenure", instance="n1", role="node"}', values: 2700000x70}
      - {series: 'tenure_connections{job="tenure", instance="n1"}', values: 79x70}
      - {series: 'tenure_connections_limit{job="tenure", instance="n1"}', values: 100x70}
      - {series: 'tenure_usage{job="tenure", instance="n1", resource="leases"}', values: 79x70}
      - {series: 'tenure_limit{job="tenure", instance="n1", resource="leases"}', values: 100x70}
      - {series: 'tenure_calls_exhausted_total{job="tenure", instance="n1"}', values: 5x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples: []

  - name: one node is down
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'up{job="tenure", instance="n2"}', values: 0x70}
      - {series: 'tenure_member_up{job="tenure", instance="n1", member="n2"}', values: 0x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="TenureNodeDown", severity="warning"}', value: 1}
          - {labels: '{alertname="TenureMemberUnreachable", severity="warning"}', value: 1}

  - name: every node is down
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 0x70}
      - {series: 'up{job="tenure", instance="n2"}', values: 0x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="TenureNodeDown", severity="warning"}', value: 1}
          - {labels: '{alertname="TenureAllNodesDown", severity="critical"}', value: 1}

  - name: the targets are gone
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1 1 stale}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="TenureNoTargets", severity="critical"}', value: 1}

  - name: the majority is lost
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_ranges_leaderless{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_ready{job="tenure", instance="n1"}', values: 0x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="TenureNoLeader", severity="critical"}', value: 1}
          - {labels: '{alertname="TenureNotReady", severity="warning"}', value: 1}

  - name: a member lags
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_member_up{job="tenure", instance="n1", member="n2"}', values: 1x70}
      - {series: 'tenure_member_lag_entries{job="tenure", instance="n1", member="n2"}', values: 20000x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="TenureMemberBehind", severity="warning"}', value: 1}

  - name: a clock strays
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_clock_fault{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_member_clock_offset_seconds{job="tenure", instance="n1", member="n2"}', values: -2x70}
      - {series: 'tenure_member_round_trip_seconds{job="tenure", instance="n1", member="n2"}', values: 0.01x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TenureClockFault", severity="critical"}', value: 1}
          - {labels: '{alertname="TenureClocksApart", severity="warning"}', value: 1}

  - name: a slow disk unseats leaders
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_takeovers_total{job="tenure", instance="n1"}', values: 0+1x70}
      - {series: 'tenure_ranges{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_disk_slowest_write_seconds{job="tenure", instance="n1"}', values: 0.6x70}
      - {series: 'tenure_election_timeout_seconds{job="tenure", instance="n1"}', values: 1x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="TenureLeadersChanging", severity="warning"}', value: 1}
          - {labels: '{alertname="TenureSlowDisk", severity="warning"}', value: 1}

  - name: a disk is low
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_disk_free_bytes{job="tenure", instance="n1"}', values: 300000000x70}
      - {series: 'tenure_disk_low_bytes{job="tenure", instance="n1"}', values: 400000000x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TenureDiskLow", severity="warning"}', value: 1}

  - name: a disk fills fast
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_disk_free_bytes{job="tenure", instance="n1"}', values: 300000000-10000000x9}
      - {series: 'tenure_disk_low_bytes{job="tenure", instance="n1"}', values: 400000000x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="TenureDiskAlmostFull", severity="critical"}', value: 1}

  - name: a disk is all but full
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_disk_free_bytes{job="tenure", instance="n1"}', values: 60000000x70}
      - {series: 'tenure_disk_low_bytes{job="tenure", instance="n1"}', values: 400000000x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="TenureDiskAlmostFull", severity="critical"}', value: 1}

  - name: a certificate has 20 days, and a spare authority has expired
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_certificate_expiry_timestamp_seconds{job="tenure", instance="n1", role="node"}', values: 1728000x70}
      - {series: 'tenure_certificate_expiry_timestamp_seconds{job="tenure", instance="n1", role="authority"}', values: 0x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="TenureCertificateExpiring", severity="warning"}', value: 1}

  - name: the issuer has an hour
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_certificate_expiry_timestamp_seconds{job="tenure", instance="n1", role="issuer"}', values: 3600x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="TenureCertificateLastDay", severity="critical"}', value: 1}

  - name: limits are reached
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_connections{job="tenure", instance="n1"}', values: 90x70}
      - {series: 'tenure_connections_limit{job="tenure", instance="n1"}', values: 100x70}
      - {series: 'tenure_usage{job="tenure", instance="n1", resource="leases"}', values: 100x70}
      - {series: 'tenure_limit{job="tenure", instance="n1", resource="leases"}', values: 100x70}
      - {series: 'tenure_calls_exhausted_total{job="tenure", instance="n1"}', values: 0+5x70}
    promql_expr_test:
      - expr: group by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="TenureConnectionsNearLimit", severity="warning"}', value: 1}
          - {labels: '{alertname="TenureNearLimit", severity="warning"}', value: 1}
          - {labels: '{alertname="TenureRefusingCalls", severity="warning"}', value: 1}

  - name: one key floods a node, and renewals fall behind now and then
    interval: 30s
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_shed_total{job="tenure", instance="n1", key="reports", resource="memory"}', values: 0+500x70}
      - {series: 'tenure_shed_total{job="tenure", instance="n1", key="billing", resource="renewals"}', values: 0+500x70}
      - {series: 'tenure_renewals_behind{job="tenure", instance="n1"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0}
    promql_expr_test:
      - expr: group by (alertname, key) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="TenureNoisyCaller", key="reports"}', value: 1}
          - {labels: '{alertname="TenureRenewalsBehind"}', value: 1}

  - name: a job stays late through a change of leader, one fails, and one succeeds when retried
    interval: 1m
    input_series:
      - {series: 'up{job="tenure", instance="n1"}', values: 1x70}
      - {series: 'tenure_job_lateness_seconds{job="tenure", instance="n1", name="report"}', values: 60+60x8 stale}
      - {series: 'tenure_job_lateness_seconds{job="tenure", instance="n2", name="report"}', values: _x10 660+60x10}
      - {series: 'tenure_job_lateness_seconds{job="tenure", instance="n1", name="backup"}', values: 0x70}
      - {series: 'tenure_job_failing{job="tenure", instance="n1", name="backup"}', values: 1x70}
      - {series: 'tenure_job_failing{job="tenure", instance="n1", name="retried"}', values: 1x5 0x60}
    promql_expr_test:
      - expr: group by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="TenureJobLate", name="report"}', value: 1}
          - {labels: '{alertname="TenureJobFailing", name="backup"}', value: 1}
