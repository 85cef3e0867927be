# For a scrape job named `driftbell`. Every worker reports the same figures, hence the max and min.
groups:
  - name: driftbell
    rules:
      - alert: DriftbellDown
        expr: absent(driftbell_healthy{job="driftbell"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No driftbell worker is healthy, so no model is being watched.
      - alert: DriftbellAlertsUndelivered
        expr: max by (channel) (driftbell_alerts_pending + driftbell_channel_failing) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "driftbell cannot deliver alerts to {{ $labels.channel }}."
      - alert: DriftbellConfigInvalid
        expr: min(driftbell_config_valid) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: driftbell's config is invalid. The next restart will fail.
      - alert: DriftbellProbeBlind
        expr: max by (endpoint) (driftbell_probe_state{state=~"failing|silent|paused"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The probe of {{ $labels.endpoint }} would not see a change."
      # Only if you page through Alertmanager instead of driftbell's own channels.
      - alert: ModelRegressed
        expr: >
          max by (monitor, metric) (
            driftbell_incident_open{metric=~"accuracy|score|refusals|errors|availability|latency|cost"}
          ) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} has an open {{ $labels.metric }} incident."
