# One job for each cluster, with a name that starts with "bobbin". List the admin.listener of every node.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: bobbin
    static_configs:
      - targets: ["127.0.0.1:9180"]
