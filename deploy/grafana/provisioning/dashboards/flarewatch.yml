apiVersion: 1
providers:
  - name: flarewatch
    type: file
    options:
      path: /var/lib/grafana/dashboards
