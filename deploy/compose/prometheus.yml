global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [../monitoring/alerts.yml]

scrape_configs:
  - job_name: keepwarm
    static_configs:
      - targets: ["keepwarm-a:9464", "keepwarm-b:9464"]
