# promtool test rules rules_test.yml
rule_files: [rules.yml]

tests:
  - interval: 1m
    input_series:
      - series: 'flarewatch_stream_state{telescope="FACT", target="Mrk 421", state="flaring"}'
        values: 0 0 0 1x9
    alert_rule_test:
      - {alertname: Flare, eval_time: 2m, exp_alerts: []}
      - alertname: Flare
        eval_time: 3m
        exp_alerts:
          - exp_labels: {telescope: FACT, target: Mrk 421, severity: critical, audience: shifter}
            exp_annotations: {summary: "Mrk 421 is flaring, seen by FACT"}

  - interval: 1m
    input_series:
      - series: 'flarewatch_stream_silence_seconds{telescope="FACT", target="Mrk 421"}'
        values: 0+60x20
      - series: 'flarewatch_stream_in_run{telescope="FACT", target="Mrk 421"}'
        values: 0x9 1x9
    alert_rule_test:
      - {alertname: SilenceDuringRun, eval_time: 9m, exp_alerts: []}
      - alertname: SilenceDuringRun
        eval_time: 10m
        exp_alerts:
          - exp_labels: {telescope: FACT, target: Mrk 421, severity: warning, audience: shifter}
            exp_annotations: {summary: "FACT has a run open on Mrk 421, but sends nothing"}

  - interval: 1m
    input_series:
      - series: 'flarewatch_stream_state{telescope="FACT", target="Mrk 421", state="degraded"}'
        values: 1x9
    alert_rule_test:
      - {alertname: StreamDegraded, eval_time: 4m, exp_alerts: []}
      - alertname: StreamDegraded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {telescope: FACT, target: Mrk 421, severity: warning, audience: shifter}
            exp_annotations: {summary: "The data of FACT on Mrk 421 are degraded; the log says why"}

  - interval: 1m
    input_series:
      - series: 'up{job="flarewatch"}'
        values: 1 0 1 0x9
    alert_rule_test:
      - {alertname: FlarewatchDown, eval_time: 2m, exp_alerts: []}
      - alertname: FlarewatchDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: flarewatch, severity: critical, audience: operator}
            exp_annotations: {summary: "Flarewatch does not answer"}

  - interval: 1m
    input_series:
      - series: 'flarewatch_healthy'
        values: 1 1 0x9
    alert_rule_test:
      - {alertname: FlarewatchStalled, eval_time: 2m, exp_alerts: []}
      - alertname: FlarewatchStalled
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, audience: operator}
            exp_annotations: {summary: "Flarewatch is stuck, cannot reach its input or cannot commit; /healthz says why"}

  - interval: 1m
    input_series:
      - series: 'flarewatch_lag_seconds'
        values: 0 90 0 30x9
    alert_rule_test:
      - {alertname: FlarewatchLagging, eval_time: 4m, exp_alerts: []}
      - alertname: FlarewatchLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, audience: operator}
            exp_annotations: {summary: "Flarewatch is over 20 s behind its input"}

  - interval: 1m
    input_series:
      - series: 'flarewatch_dead_letters_total'
        values: 0x4 8x9
    alert_rule_test:
      - {alertname: DeadLetters, eval_time: 4m, exp_alerts: []}
      - alertname: DeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, audience: operator}
            exp_annotations: {summary: "Input was refused; the log and the dead-letters topic say why"}

  - interval: 1m
    input_series:
      - series: 'flarewatch_events_dropped_total{telescope="FACT", target="Mrk 421", reason="late"}'
        values: 0 0 2 2 2 50x9
    alert_rule_test:
      - {alertname: LateEvents, eval_time: 4m, exp_alerts: []}
      - alertname: LateEvents
        eval_time: 6m
        exp_alerts:
          - exp_labels: {telescope: FACT, target: Mrk 421, severity: warning, audience: operator}
            exp_annotations: {summary: "Events of FACT on Mrk 421 come too late to be used"}

  - interval: 1m
    input_series:
      - series: 'flarewatch_notices_pending'
        values: 0 1 0 1x9
    alert_rule_test:
      - {alertname: NoticesWaiting, eval_time: 2m, exp_alerts: []}
      - alertname: NoticesWaiting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, audience: operator}
            exp_annotations: {summary: "The webhook is not taking alerts"}

  - interval: 1m
    input_series:
      - series: 'flarewatch_reload_failed'
        values: 0 0 1x9
    alert_rule_test:
      - {alertname: ReloadFailed, eval_time: 1m, exp_alerts: []}
      - alertname: ReloadFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, audience: operator}
            exp_annotations: {summary: "The new configuration or model was refused; the next restart may fail"}

  - interval: 1h
    input_series:
      - series: 'flarewatch_stream_state{telescope="FACT", target="Mrk 421", state="flaring"}'
        values: 0 1x3 0x19 1x3
      - series: 'flarewatch_stream_in_episode{telescope="FACT", target="Mrk 421"}'
        values: 0 1x30
    alert_rule_test:
      - {alertname: Flare, eval_time: 26h, exp_alerts: []}

  - interval: 1m
    input_series:
      - series: 'flarewatch_stream_state{telescope="FACT", target="Mrk 421", state="flaring"}'
        values: 1x9
      - series: 'flarewatch_stream_event_timestamp_seconds{telescope="FACT", target="Mrk 421"}'
        values: -90000x9
    alert_rule_test:
      - {alertname: Flare, eval_time: 3m, exp_alerts: []}
      - alertname: FlareInOldData
        eval_time: 3m
        exp_alerts:
          - exp_labels: {telescope: FACT, target: Mrk 421, severity: warning, audience: operator}
            exp_annotations: {summary: "Mrk 421 flares in data of FACT that are over a day old"}

  - interval: 1m
    input_series:
      - series: 'flarewatch_events_total{telescope="FACT", target="Mrk 421"}'
        values: 0+600x20
      - series: 'flarewatch_events_dropped_total{telescope="FACT", target="Mrk 421", reason="gamma cut"}'
        values: 0+9000x20
      - series: 'flarewatch_events_dropped_total{telescope="FACT", target="Mrk 421", reason="unusable feature"}'
        values: 0+2x20
      - series: 'flarewatch_events_dropped_total{telescope="FACT", target="Mrk 421", reason="clock fault"}'
        values: _x12 500x8
    alert_rule_test:
      - {alertname: EventsDropped, eval_time: 11m, exp_alerts: []}
      - alertname: EventsDropped
        eval_time: 14m
        exp_alerts:
          - exp_labels: {telescope: FACT, target: Mrk 421, reason: clock fault, severity: warning, audience: operator}
            exp_annotations: {summary: "Events of FACT on Mrk 421 are dropped: clock fault"}

  - interval: 1m
    input_series:
      - series: 'flarewatch_output_free_bytes'
        values: 2000000000x9 500000000x9
    alert_rule_test:
      - {alertname: DiskFilling, eval_time: 9m, exp_alerts: []}
      - alertname: DiskFilling
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, audience: operator}
            exp_annotations: {summary: "Less than 1 GB is left for Flarewatch's result files"}
