global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [migtune.rules.yaml]
scrape_configs:
  - job_name: migtune
    static_configs: [{targets: ["migtune:9480"]}]
