apiVersion: 1
datasources:
  - name: Prometheus
    uid: culvert-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      timeInterval: 15s
  - name: PostGIS
    uid: culvert-postgis
    type: grafana-postgresql-datasource
    url: postgis:5432
    user: grafana
    jsonData:
      database: city
      sslmode: disable
      postgresVersion: 1500
      maxOpenConns: 8
    secureJsonData:
      password: $__file{/run/secrets/db_grafana_password}
