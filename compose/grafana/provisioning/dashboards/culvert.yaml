apiVersion: 1
providers:
  - name: Culvert
    folder: Culvert
    type: file
    options:
      path: /etc/culvert/dashboards
