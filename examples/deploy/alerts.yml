# Prometheus alert rules for the jobs that it scrapes as job="serac". docs/operations.md says what to do about each.
groups:
  - name: serac
    rules:
      - alert: SeracDown
        expr: up{job="serac"} == 0
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: SeracOutage
        expr: serac_outage == 1
        for: 1m
        annotations:
          summary: "{{ $labels.pipeline }} cannot reach {{ $labels.part }}"
      - alert: SeracWaiting
        expr: serac_waiting == 1 unless on (instance, pipeline) serac_outage == 1
        for: 15m
        annotations:
          summary: "{{ $labels.pipeline }} is waiting; /healthz says for what"
      - alert: SeracNotCommitting
        expr: serac_seconds_since_commit > 300 and on (instance, pipeline) sum by (instance, pipeline) (serac_source_lag) > 0
        for: 1m
        annotations:
          summary: "{{ $labels.pipeline }} has input, and has not committed for five minutes"
      - alert: SeracRejecting
        expr: >
          sum without (outcome) (rate(serac_rows_total{outcome="rejected"}[5m]))
          > 0.01 * sum without (outcome) (rate(serac_rows_total[5m]))
        for: 5m
        annotations:
          summary: "{{ $labels.pipeline }} rejects over 1% of {{ $labels.source }}"
      - alert: SeracMostlyLate
        expr: >
          sum without (outcome) (rate(serac_rows_total{outcome="late"}[5m]))
          > 0.5 * sum without (outcome) (rate(serac_rows_total[5m]))
        for: 5m
        annotations:
          summary: "most rows of {{ $labels.source }} in {{ $labels.pipeline }} are late; serac status names the row that moved the watermark"
      - alert: SeracLogRetained
        expr: serac_log_retained_bytes > 10 * 2^30
        for: 5m
        annotations:
          summary: "the database keeps over 10 GiB of log for {{ $labels.pipeline }}"
