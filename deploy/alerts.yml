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

      - alert: TenureAllNodesDown
        expr: max by (job) (up{job="tenure"}) == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "No node answers, so holders are losing their leases. Start the nodes. If they run, check the scrape's key and certificate."

      - alert: TenureNoTargets
        expr: absent(up{job="tenure"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no target in the job tenure, so no other alert can fire. Check that the nodes exist, and service discovery."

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

      - alert: TenureDiskLow
        expr: tenure_disk_free_bytes < tenure_disk_low_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left, and stops when it is full. Make room."

      - alert: TenureDiskAlmostFull
        expr: >-
          tenure_disk_free_bytes < tenure_disk_low_bytes
          and (tenure_disk_free_bytes < 64 * 1024 * 1024 or predict_linear(tenure_disk_free_bytes[15m], 3600) < 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has under 64 MiB or an hour of disk left, and stops when it is full. Make room now."

      - alert: TenureCertificateExpiring
        expr: tenure_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subject }} ({{ $labels.role }}) on {{ $labels.instance }} has under 30 days left. tenure doctor says how to replace it."

      - alert: TenureCertificateLastDay
        expr: tenure_certificate_expiry_timestamp_seconds{role!="authority"} - time() < 86400
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subject }} ({{ $labels.role }}) on {{ $labels.instance }} has expired or will within a day. New connections then fail. Replace it now."

      - alert: TenureConnectionsNearLimit
        expr: tenure_connections / tenure_connections_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has over 80% of the connections that it admits. Raise --max-connections, or its limit on open files."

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

      - alert: TenureNoisyCaller
        expr: sum without (resource) (rate(tenure_shed_total{resource!="renewals"}[2m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing callers with the key '{{ $labels.key }}', who ask for more than their share. Its log has an address."

      - alert: TenureRenewalsBehind
        expr: max_over_time(tenure_renewals_behind[1m]) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is slow to renew leases, and refuses new ones. Batch renewals, lengthen TTLs or add cores."

      # A job's series move with its range's leader. Looking back bridges the gap.
      - alert: TenureJobLate
        expr: max by (job, name) (last_over_time(tenure_job_lateness_seconds[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No host has begun {{ $labels.name }}, which was due {{ $value | humanizeDuration }} ago. Check its hosts, or forget it if it is retired."

      - alert: TenureJobFailing
        expr: max by (job, name) (last_over_time(tenure_job_failing[2m])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has failed, and no retry has succeeded. tenure jobs shows where and how."
