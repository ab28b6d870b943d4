groups:
  - name: flarewatch-sky
    rules:
      - alert: Flare
        # Without the instance, a stream that moves to another host stays one alert.
        # An episode can last for weeks, and wakes the shifter on its first night only.
        expr: >-
          max by (telescope, target) (flarewatch_stream_state{state="flaring"}) == 1
          unless max by (telescope, target) (time() - flarewatch_stream_event_timestamp_seconds) > 86400
          unless max by (telescope, target) (flarewatch_stream_in_episode offset 10h) == 1
        keep_firing_for: 5m
        labels: {severity: critical, audience: shifter}
        annotations:
          summary: "{{ $labels.target }} is flaring, seen by {{ $labels.telescope }}"

      - alert: FlareInOldData
        expr: >-
          max by (telescope, target) (flarewatch_stream_state{state="flaring"}) == 1
          and max by (telescope, target) (time() - flarewatch_stream_event_timestamp_seconds) > 86400
        labels: {severity: warning, audience: operator}
        annotations:
          summary: "{{ $labels.target }} flares in data of {{ $labels.telescope }} that are over a day old"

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
          summary: "Flarewatch is stuck, cannot reach its input or cannot commit; /healthz says why"

      - alert: FlarewatchProblem
        # FlarewatchStalled covers the two kinds that are left out, once they have lasted.
        expr: flarewatch_problem{kind!~"broker|commit"} == 1
        labels: {severity: critical, audience: operator}
        annotations:
          summary: "Flarewatch has the problem {{ $labels.kind }}; its log and live page say more"

      - alert: DiskFilling
        expr: flarewatch_output_free_bytes < 1000000000
        for: 5m
        labels: {severity: warning, audience: operator}
        annotations:
          summary: "Less than 1 GB is left for Flarewatch's result files"

      - alert: FlarewatchLagging
        expr: flarewatch_lag_seconds > 20
        for: 2m
        labels: {severity: warning, audience: operator}
        annotations:
          summary: "Flarewatch is over 20 s behind its input"

      - alert: DeadLetters
        expr: increase(flarewatch_dead_letters_total[10m]) > 0 or (flarewatch_dead_letters_total > 0 unless flarewatch_dead_letters_total offset 10m)
        labels: {severity: warning, audience: operator}
        annotations:
          summary: "Input was refused; the log and the dead-letters topic say why"

      - record: flarewatch:events_dropped:10m
        # A reason's series begins with its first count, which `increase` would miss.
        expr: flarewatch_events_dropped_total - (flarewatch_events_dropped_total offset 10m or flarewatch_events_dropped_total * 0)

      - alert: LateEvents
        expr: sum by (telescope, target) (flarewatch:events_dropped:10m{reason="late"}) > 10
        labels: {severity: warning, audience: operator}
        annotations:
          summary: "Events of {{ $labels.telescope }} on {{ $labels.target }} come too late to be used"

      - alert: EventsDropped
        # Every reason counts, also a producer's own, except the cuts that select gamma rays.
        expr: >-
          sum by (telescope, target, reason) (flarewatch:events_dropped:10m{reason!~"late|gamma cut|calibration|outside the .*"})
          > on (telescope, target) group_left ()
          10 + 0.01 * sum by (telescope, target) (increase(flarewatch_events_total[10m]))
        labels: {severity: warning, audience: operator}
        annotations:
          summary: "Events of {{ $labels.telescope }} on {{ $labels.target }} are dropped: {{ $labels.reason }}"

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
