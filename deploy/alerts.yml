# Prometheus rules for a job named "tenure". docs/monitoring.md explains the metrics.
groups:
  - name: tenure
    rules:
      - alert: TenureNodeDown
        expr: up{job="tenure"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Bring it back before another node fails."

      - alert: TenureNoLeader
        expr: min by (job) (tenure_ranges_leaderless) > 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "No node knows a leader for every range, so holders are losing their leases. Restore a majority."

      - alert: TenureNotReady
        expr: tenure_ready == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."

      - alert: TenureMemberUnreachable
        expr: tenure_member_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} hears nothing from {{ $labels.member }}. Check that node and its peer port."

      - alert: TenureMemberBehind
        expr: tenure_member_lag_entries > 10000 and tenure_member_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is far behind. Check its disk and network."

      - alert: TenureClockFault
        expr: tenure_clock_fault == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not trust its clock, and grants nothing. Run tenure doctor."

      - alert: TenureClocksApart
        expr: abs(tenure_member_clock_offset_seconds) - tenure_member_round_trip_seconds / 2 > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} and {{ $labels.instance }} are over half the default --max-offset apart. Run tenure doctor."

      - alert: TenureLeadersChanging
        expr: sum by (job) (increase(tenure_takeovers_total[15m])) / max by (job) (tenure_ranges) > 6
        labels: {severity: warning}
        annotations:
          summary: "Leaders keep changing. Look for pauses, slow disks or a lossy network, or raise --election-timeout."

      - alert: TenureSlowDisk
        expr: tenure_disk_slowest_write_seconds > tenure_election_timeout_seconds / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Writes on {{ $labels.instance }} keep taking over half the election timeout. Give it a faster disk."

      - alert: TenureNearLimit
        expr: tenure_usage / tenure_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is using over 80% of its limit on {{ $labels.resource }}. Find the cause, or raise the limit."

      - alert: TenureRefusingCalls
        expr: rate(tenure_calls_exhausted_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is refusing calls at a limit. Compare tenure_usage with tenure_limit."
