# Replace both addresses by your own pagers: any of Alertmanager's receivers will do.
# Then try it:  amtool alert add Trial audience=operator --alertmanager.url=http://127.0.0.1:9093
route:
  receiver: operator
  group_by: [alertname, kind, telescope, target]
  group_wait: 10s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [audience = shifter]
      receiver: shifter
      group_wait: 0s

receivers:
  - name: operator
    webhook_configs:
      - url: http://127.0.0.1:9465/operator
  - name: shifter
    webhook_configs:
      - url: http://127.0.0.1:9465/shifter
