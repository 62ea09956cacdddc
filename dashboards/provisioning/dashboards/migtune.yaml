apiVersion: 1
providers:
  - name: migtune
    folder: migtune
    type: file
    options: {path: /var/lib/grafana/dashboards/migtune}
