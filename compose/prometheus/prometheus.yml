global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [/etc/culvert/rules.yaml]

scrape_configs:
  - job_name: culvert
    # By address, so that each replica of a scaled service is a target.
    dns_sd_configs:
      - type: A
        port: 9464
        refresh_interval: 15s
        names: [mqtt-ingress, normaliser, alerts, postgis-sink, notifier, console, sensorthings-sink]
