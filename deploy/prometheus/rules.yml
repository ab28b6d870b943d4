groups:
  - name: flarewatch-sky
    rules:
      - alert: Flare
        # Without the instance, a stream that moves to another host stays one alert.
        expr: max by (telescope, target) (flarewatch_stream_state{state="flaring"}) == 1
        keep_firing_for: 5m
        labels: {severity: critical, audience: shifter}
        annotations:
          summary: "{{ $labels.target }} is flaring, seen by {{ $labels.telescope }}"

      - alert: SilenceDuringRun
        expr: max by (telescope, target) (flarewatch_stream_silence_seconds * flarewatch_stream_in_run) > 300
        labels: {severity: warning, audience: shifter}
        annotations:
          summary: "{{ $labels.telescope }} has a run open on {{ $labels.target }}, but sends nothing"

      - alert: StreamDegraded
        expr: max by (telescope, target) (flarewatch_stream_state{state="degraded"}) == 1
        for: 5m
        labels: {severity: warning, audience: shifter}
        annotations:
          summary: "The data of {{ $labels.telescope }} on {{ $labels.target }} are degraded; the log says why"

  - name: flarewatch-health
    rules:
      - alert: FlarewatchDown
        expr: up{job="flarewatch"} == 0 or absent(up{job="flarewatch"})
        for: 1m
        labels: {severity: critical, audience: operator}
        annotations:
          summary: "Flarewatch does not answer"

      - alert: FlarewatchStalled
        expr: flarewatch_healthy == 0
        for: 1m
        labels: {severity: critical, audience: operator}
        annotations:
          summary: "Flarewatch is stuck or cannot reach its input"

      - alert: FlarewatchLagging
        expr: flarewatch_lag_seconds > 20
        for: 2m
        labels: {severity: warning, audience: operator}
        annotations:
          summary: "Flarewatch is over 20 s behind its input"

      - alert: DeadLetters
        expr: increase(flarewatch_dead_letters_total[10m]) > 0
        labels: {severity: warning, audience: operator}
        annotations:
          summary: "Input was refused; the log and the dead-letters topic say why"

      - alert: LateEvents
        expr: sum by (telescope, target) (increase(flarewatch_events_dropped_total{reason="late"}[10m])) > 10
        labels: {severity: warning, audience: operator}
        annotations:
          summary: "Events of {{ $labels.telescope }} on {{ $labels.target }} come too late to be used"

      - alert: NoticesWaiting
        expr: flarewatch_notices_pending > 0
        for: 1m
        labels: {severity: critical, audience: operator}
        annotations:
          summary: "The webhook is not taking alerts"

      - alert: ReloadFailed
        expr: flarewatch_reload_failed == 1
        labels: {severity: warning, audience: operator}
        annotations:
          summary: "The new configuration or model was refused; the next restart may fail"
