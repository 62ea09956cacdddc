# Mails each owner the alerts on their own running jobs, and the operators all else. Replace example.org throughout.
global:
  smtp_smarthost: mail.example.org:587
  smtp_from: gpu-operators@example.org

route:
  receiver: gpu-operators
  group_by: [alertname]
  routes:
    # The owner is a user or a namespace. A name that is missing, or could be more than one address, goes to the operators.
    - matchers: ['notify="owner"', 'owner=~"[a-zA-Z0-9][a-zA-Z0-9._-]*"']
      receiver: job-owner
      # So an array of a thousand idle tasks makes one mail, and further tasks one more each hour at most.
      group_by: [owner]
      group_wait: 5m
      group_interval: 1h
      repeat_interval: 24h

receivers:
  - name: gpu-operators
    email_configs:
      - to: gpu-operators@example.org
  - name: job-owner
    email_configs:
      - to: "{{ .GroupLabels.owner }}@example.org"
        headers:
          Subject: "GPUs are going unused in {{ len .Alerts.Firing }} of your jobs"
        html: ""
        text: |
          {{ range $number, $alert := .Alerts.Firing }}{{ if lt $number 20 -}}
          {{ $alert.Annotations.summary }}.
          {{ $alert.Annotations.description }}

          {{ end }}{{ end -}}
          {{ if gt (len .Alerts.Firing) 20 }}These are the first 20. {{ end }}Nothing has been stopped.
