# Every setting of the last release, with its nested keys and its choices. Some settings exclude each other, so they
# are spread over several examples. Each must stay valid, both as a config file and as CENSUS_* variables.

dump:
  from_file: [dump.json]
  at: "2026-03-02T12:00:00Z"
  complete: true
  cluster: prod
  metrics: false

kubeconfig:
  kubeconfig: kubeconfig.yaml
  context: prod
  timeout: 30s

eks:
  eks_cluster: prod
  eks_region: eu-west-1
  eks_role: arn:aws:iam::123456789012:role/census

kubeconfig in a secret:
  kubeconfig_secret: census/kubeconfig

fleet:
  currency: USD
  clusters_at_once: 2
  clusters:
    - staging
    - {name: lab, kubeconfig: lab.yaml, context: lab}
    - {name: on-prem, kubeconfig_secret: census/on-prem, price_file: prices.csv}
    - {name: prod, eks_cluster: prod, eks_region: eu-west-1, eks_role: "arn:aws:iam::123456789012:role/census"}
    - {name: air-gapped, from_file: [dump.json], complete: true}

workloads:
  pool_labels: [pool]
  spot_labels: [example.com/spot, lifecycle=preemptible]
  workload_labels: [example.com/pipeline, app+component]
  managers: [general, admiralty, spark, yunikorn]
  spark_workload_labels: [dag_id+task_id]
  spark_run_suffix: -[0-9]+$

history:
  database: census.db
  interval: 5m
  time_zone: UTC
  keep_samples_days: 7
  keep_hourly_days: 65
  keep_lifetimes_days: 45
  keep_daily_days: 400

reports:
  output: reports
  periods: [day, week, month]
  format: json
  shapes:
    trainer:
      requests: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1}
      node_selector: {pool: gpu}
      tolerations: [{key: dedicated, operator: Equal, value: gpu, effect: NoSchedule}]
      namespace: ml

teams:
  team_labels: [team]
  namespace_teams: {"ml-*": data-science}
  shared_namespaces: [kube-system]
  team_aliases:
    - {alias: data, team: insight, valid_from: "2026-03-01", valid_until: "2026-04-01"}
  team_overrides:
    - {namespace: spark, workload: backfill, team: risk, valid_from: "2026-03-01", valid_until: "2026-04-01"}
    - {namespace: "etl-*", workload: "orders-*", team: sales}

team statements:
  currency: USD
  rates: {core_hour: 0.03, gib_hour: 0.004}
  mail_from: census@example.com
  webhook_secret: platform-slack
  teams:
    ml: {to: [ml@example.com], budget: 2000, webhook_secret: ml-slack}
    finance:

prices:
  currency: USD
  price_file: prices.csv
  prices:
    - {instance_type: large, capacity_type: on-demand, hourly: 0.4, valid_from: "2026-03-01"}
    - {instance_type: large, capacity_type: spot, hourly: 0.1}
    - {instance_type: large, capacity_type: reserved, hourly: 0.2}
    - {instance_type: large, pool: gpu, zone: eu-west-1a, os: linux, hourly: 0.5, gpu_hour: 2.5}
  storage_prices: [{storage_class: gp3, gib_month: 0.08, valid_from: "2026-03-01"}]
  rates: {core_hour: 0.03, gib_hour: 0.004, gpu_hour: 0.9, valid_from: "2026-03-01"}
  fargate_rates: [{core_hour: 0.04, gib_hour: 0.0045, valid_from: "2026-03-01"}]
  fixed_costs: {hourly: 0.1, valid_from: "2026-03-01"}
  cost_weights: {cpu: 0.9, memory: 0.1, gpu: 9}
  spread: [shared, idle]
  spread_idle_by: pool

AWS's prices and bill:
  price_source: aws
  bill: s3://billing/exports/cur2/
  spread_idle_by: cluster

invoices:
  currency: USD
  invoices:
    - {month: "2026-03", cluster: default, nodes: 755.75, items: [{name: Load balancers, amount: 240, team: ml}]}

mail through SES, with signed links:
  mail_from: Census <census@example.com>
  mail_to: [platform@example.com]
  mail_periods: [day, week, month]
  mail_attach: true
  mail_lists:
    finance: {to: [finance@example.com], periods: [month], attach: true}
  ses_region: eu-west-1
  links: function
  link_url: https://links.example.com
  link_secret: census/links
  link_days: 30

SMTP with STARTTLS, and links to a site:
  smtp_host: smtp.example.com
  smtp_port: 587
  smtp_tls: starttls
  smtp_ca_file: ca.pem
  smtp_user: census
  smtp_password: example
  links: base_url
  link_url: https://reports.example.com

SMTP with TLS, and presigned links:
  smtp_host: smtp.example.com
  smtp_tls: tls
  smtp_user: census
  smtp_password_secret: census/smtp
  links: presigned

SMTP in the clear, and attachments:
  smtp_host: smtp.example.com
  smtp_tls: none
  links: attachments
