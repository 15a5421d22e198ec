# The public names of the last release. tests/contract/observe.py wrote this file. Never remove a name.

commands:
  run: [--kubeconfig, --context, --cluster, --database, --output, --config, --from-file, --at, --complete,
    --interval, --time-zone, --help]
  snapshot: [--kubeconfig, --context, --cluster, --database, --output, --config, --from-file, --at,
    --complete, --interval, --time-zone, --help]
  watch: [--for, --kubeconfig, --context, --cluster, --database, --output, --config, --help]
  report: [--kubeconfig, --context, --cluster, --database, --output, --config, --at, --interval, --time-zone,
    --help]
  render: [--period, --since, --until, --dry-run, --team, --kubeconfig, --context, --cluster, --database,
    --output, --config, --at, --interval, --time-zone, --help, --period=day, --period=week, --period=month]
  nodes: [--sort, --reverse, --filter, --kubeconfig, --context, --cluster, --database, --output, --config,
    --from-file, --at, --complete, --format, --help, --format=table, --format=csv, --format=json]
  namespaces: [--sort, --reverse, --filter, --kubeconfig, --context, --cluster, --database, --output,
    --config, --from-file, --at, --complete, --format, --help, --format=table, --format=csv, --format=json]
  spark: [--sort, --reverse, --filter, --kubeconfig, --context, --cluster, --database, --output, --config,
    --from-file, --at, --complete, --format, --help, --format=table, --format=csv, --format=json]
  pending: [--sort, --reverse, --filter, --kubeconfig, --context, --cluster, --database, --output,
    --config, --from-file, --at, --complete, --format, --help, --format=table, --format=csv, --format=json]
  fit: [--pod, --kubeconfig, --context, --cluster, --database, --output, --config, --from-file, --at,
    --complete, --format, --help, --format=table, --format=csv, --format=json]
  recommend: [--team, --namespace, --format, --kubeconfig, --context, --cluster, --database, --output,
    --config, --at, --help, --format=table, --format=csv, --format=json, --format=yaml]
  explain: [NAMESPACE, WORKLOAD, --run, --kubeconfig, --context, --cluster, --database, --output,
    --config, --help]
  query: [SQL, --kubeconfig, --context, --cluster, --database, --output, --config, --format, --help,
    --format=table, --format=csv, --format=json]
  check: [--kubeconfig, --context, --cluster, --database, --output, --config, --interval, --time-zone,
    --format, --help, --format=table, --format=csv, --format=json]
  mail: [--to, --preview, --period, --kubeconfig, --context, --cluster, --database, --output, --config,
    --at, --help, --period=day, --period=week, --period=month]
  retire: [--kubeconfig, --context, --cluster, --database, --output, --config, --help]
  rewind: [--to, --yes, --kubeconfig, --context, --cluster, --database, --output, --config, --help]
  copy: [--to, --kubeconfig, --context, --cluster, --database, --output, --config, --help]
  demo: [--output, --database, --help]

exit statuses:
  complete: [0]
  repeated: [0]
  partial: [3]
  failed: [1]
  unknown option: [2]
  invalid setting: [2]

summaries:
  report.run: [cluster, taken_at, stored, partial, node_count, pod_count, reports, mailed, refused]
  report.run of a fleet: [clusters, failed, stored, partial, node_count, pod_count, reports, mailed,
    refused]
  Lambda run: [cluster, taken_at, stored, partial, node_count, pod_count, reports, mailed, refused]
  Lambda run of a fleet: [clusters, failed, stored, partial, node_count, pod_count, reports, mailed,
    refused]
  Lambda snapshot: [clusters, failed, stored, partial]
  Lambda report: [clusters, failed, stored, partial, node_count, pod_count, reports, mailed, refused]
  Lambda check: [ok, checks, checks.part, checks.status, checks.detail]
  Lambda mail: [refused]
  Lambda metrics: [Duration, Failed, FunctionName, MissingClusters, Partial, Pods, RefusedRecipients,
    Stored, _aws]
  entry points: [handler.handler, handler.link, report.CensusError, report.run]

files:
  latest folder: [container_failures.csv, cost_rates.csv, fits.csv, headroom.csv, index.html, namespaces.csv,
    node_pools.csv, node_resources.csv, nodes.csv, nodes.json, offloaded.csv, pending.csv, pods.csv,
    queues.csv, quotas.csv, report.json, spark.csv, teams.csv, volumes.csv, workloads.csv]
  latest report.json: [format_version, snapshots, snapshots.cluster, snapshots.taken_at, snapshots.complete,
    totals, totals.node_count, totals.virtual_node_count, totals.pod_count, totals.pending_pod_count,
    totals.cpu_request_cores, totals.cpu_limit_cores, totals.memory_request_bytes, totals.memory_limit_bytes,
    totals.ephemeral_request_bytes, totals.ephemeral_limit_bytes, totals.gpu_request, totals.extended_requests,
    totals.pending_cpu_cores, totals.pending_memory_bytes, totals.cpu_allocatable_cores, totals.memory_allocatable_bytes,
    totals.gpu_allocatable, totals.cpu_free_cores, totals.memory_free_bytes, totals.cpu_request_fraction,
    totals.memory_request_fraction, totals.gpu_request_fraction, totals.cpu_usage_cores, totals.memory_usage_bytes,
    totals.cpu_efficiency, totals.memory_efficiency, totals.measured_pod_count, totals.cpu_unused_cores,
    totals.memory_unused_bytes, cost_rate, cost_rate.currency, cost_rate.hourly_cost, cost_rate.monthly_cost,
    cost_rate.fully_priced, cost_rate.cost_basis, coverage, coverage.complete, coverage.read, findings,
    findings.code, findings.title, findings.evidence, findings.action, findings.severity, findings.cluster,
    findings.as_of, warnings, warnings.level, warnings.code, warnings.message, notes, notes.level,
    notes.code, notes.message, files, files.NAME, files.NAME.sha256, files.NAME.bytes]
  container_failures.csv: [cluster, namespace, team, workload_kind, workload, container, role, restart_count,
    oom_kill_count, heap_exhaustion_count, memory_limit_bytes]
  cost_rates.csv: [taken_at, cluster, team, currency, hourly_cost, monthly_cost, fully_priced, cost_basis]
  fits.csv: [cluster, kind, namespace, name, pool, fits, fits_on_nodes, limited_by, cluster_fits,
    fits_in_quota, exact, requests, caveats, can_scale, scaling_adds, limiting_quota]
  headroom.csv: [cluster, pool, node_count, open_node_count, taints, cpu_free_cores, memory_free_bytes,
    gpu_free, pod_slots_free, limiting_resource, largest_pod_cpu_cores, largest_pod_memory_bytes,
    largest_memory_pod_cpu_cores, largest_memory_pod_memory_bytes, cpu_stranded_cores, memory_stranded_bytes,
    gpu_stranded, node_pools, cpu_scalable_cores, memory_scalable_bytes, gpu_scalable]
  namespaces.csv: [cluster, namespace, pod_count, unreadable_pod_count, cpu_request_cores, cpu_limit_cores,
    memory_request_bytes, memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request,
    extended_requests, pending_pod_count, pending_cpu_cores, pending_memory_bytes, pending_gpu, unlaunched_cpu_cores,
    unlaunched_memory_bytes, unlaunched_gpu, committed_cpu_cores, committed_memory_bytes, committed_gpu,
    team, cpu_usage_cores, memory_usage_bytes, cpu_efficiency, memory_efficiency, measured_pod_count,
    cpu_unused_cores, memory_unused_bytes]
  node_pools.csv: [cluster, node_pool, resource, hard, peak, peak_fraction]
  node_resources.csv: [cluster, node, resource, request, allocatable, request_fraction]
  nodes.csv: [cluster, node, pool, zone, instance_type, capacity_type, ready, cordoned, virtual, conditions,
    pod_count, unreadable_pod_count, cpu_request_cores, cpu_limit_cores, memory_request_bytes, memory_limit_bytes,
    ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests, cpu_allocatable_cores,
    memory_allocatable_bytes, ephemeral_allocatable_bytes, gpu_allocatable, pod_allocatable, cpu_free_cores,
    memory_free_bytes, cpu_request_fraction, cpu_limit_fraction, memory_request_fraction, memory_limit_fraction,
    ephemeral_request_fraction, ephemeral_limit_fraction, gpu_request_fraction, pod_fraction, cpu_usage_cores,
    memory_usage_bytes, cpu_efficiency, memory_efficiency, cpu_usage_fraction, memory_usage_fraction]
  nodes.json: [cluster, name, cpu_reqs, cpu_limits, memory_reqs, memory_limits, ephemeral_storage_reqs,
    ephemeral_storage_limits, node_conditions, node_conditions.type, node_conditions.status, node_conditions.lastHeartbeatTime,
    node_conditions.lastTransitionTime]
  offloaded.csv: [cluster, target, namespace, state, pod_count, cpu_request_cores, cpu_limit_cores,
    memory_request_bytes, memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request,
    extended_requests]
  pending.csv: [cluster, namespace, pod, cause, reason, node_count, explanation, workload_kind, workload,
    pending_since, waited_seconds, is_demand, cpu_request_cores, cpu_limit_cores, memory_request_bytes,
    memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests,
    not_evaluated, scheduler_message]
  pods.csv: [cluster, namespace, pod, pod_uid, node, node_listed, state, workload_kind, workload,
    run_id, role, queue, placeholder, cpu_request_cores, cpu_limit_cores, memory_request_bytes, memory_limit_bytes,
    ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests, provisioned_cpu_cores,
    provisioned_memory_bytes, team]
  queues.csv: [cluster, queue, application_count, users, pod_count, cpu_request_cores, cpu_limit_cores,
    memory_request_bytes, memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request,
    extended_requests, placeholder_count, placeholder_cpu_cores, placeholder_memory_bytes, placeholder_gpu,
    pending_pod_count, pending_cpu_cores, pending_memory_bytes, pending_gpu, scheduler, namespace]
  quotas.csv: [cluster, namespace, quota, scope, resource, unit, hard, used, used_fraction, held,
    pending]
  spark.csv: [cluster, namespace, kind, name, run_id, application_id, workload_kind, workload, state,
    has_cr, started_at, ended_at, age_seconds, executors_declared, executors_running, executors_pending,
    executors_offloaded, dynamic, executors_initial, executors_min, executors_max, driver_cpu_request_cores,
    driver_cpu_limit_cores, driver_memory_request_bytes, driver_memory_limit_bytes, driver_memory_overhead_bytes,
    driver_gpu_request, executor_cpu_request_cores, executor_cpu_limit_cores, executor_memory_request_bytes,
    executor_memory_limit_bytes, executor_memory_overhead_bytes, executor_gpu_request, memory_overhead_fraction,
    pod_count, placeholder_count, cpu_request_cores, cpu_limit_cores, memory_request_bytes, memory_limit_bytes,
    ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests, unlaunched_cpu_cores,
    unlaunched_memory_bytes, schedule, next_run_at, next_run_cpu_cores, next_run_memory_bytes, next_run_fits_quota,
    problem, detail, team, cpu_usage_cores, memory_usage_bytes, cpu_efficiency, memory_efficiency]
  teams.csv: [cluster, team, namespace_count, pod_count, cpu_request_cores, cpu_limit_cores, memory_request_bytes,
    memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests,
    pending_pod_count, pending_cpu_cores, pending_memory_bytes, cpu_usage_cores, memory_usage_bytes,
    cpu_efficiency, memory_efficiency]
  volumes.csv: [cluster, namespace, claim, volume, storage_class, size_bytes, state, team, workload_kind,
    workload, workload_count, age_seconds, handle]
  workloads.csv: [cluster, namespace, workload_kind, workload, pod_count, cpu_request_cores, cpu_limit_cores,
    memory_request_bytes, memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request,
    extended_requests, pending_pod_count, pending_cpu_cores, pending_memory_bytes, pending_gpu, placeholder_count,
    offloaded_pod_count, team, cpu_usage_cores, memory_usage_bytes, cpu_efficiency, memory_efficiency,
    measured_pod_count, cpu_unused_cores, memory_unused_bytes, no_request_pod_count]
  fleet's latest folder: [container_failures.csv, cost_rates.csv, fits.csv, headroom.csv, index.html,
    namespaces.csv, node_pools.csv, node_resources.csv, nodes.csv, nodes.json, offloaded.csv, pending.csv,
    pods.csv, queues.csv, quotas.csv, report.json, spark.csv, teams.csv, volumes.csv, workloads.csv]
  fleet's latest report.json: [format_version, snapshots, snapshots.cluster, snapshots.taken_at, snapshots.complete,
    totals, totals.node_count, totals.virtual_node_count, totals.pod_count, totals.pending_pod_count,
    totals.cpu_request_cores, totals.cpu_limit_cores, totals.memory_request_bytes, totals.memory_limit_bytes,
    totals.ephemeral_request_bytes, totals.ephemeral_limit_bytes, totals.gpu_request, totals.extended_requests,
    totals.pending_cpu_cores, totals.pending_memory_bytes, totals.cpu_allocatable_cores, totals.memory_allocatable_bytes,
    totals.gpu_allocatable, totals.cpu_free_cores, totals.memory_free_bytes, totals.cpu_request_fraction,
    totals.memory_request_fraction, totals.gpu_request_fraction, totals.cpu_usage_cores, totals.memory_usage_bytes,
    totals.cpu_efficiency, totals.memory_efficiency, totals.measured_pod_count, totals.cpu_unused_cores,
    totals.memory_unused_bytes, cost_rate, cost_rate.currency, cost_rate.hourly_cost, cost_rate.monthly_cost,
    cost_rate.fully_priced, cost_rate.cost_basis, coverage, coverage.complete, coverage.read, coverage.clusters,
    coverage.clusters.cluster, coverage.clusters.status, coverage.clusters.taken_at, coverage.clusters.age_seconds,
    coverage.clusters.folder, coverage.clusters.cause, findings, findings.code, findings.title, findings.evidence,
    findings.action, findings.severity, findings.cluster, findings.as_of, warnings, warnings.level,
    warnings.code, warnings.message, notes, notes.level, notes.code, notes.message, files, files.NAME,
    files.NAME.sha256, files.NAME.bytes]
  period folder: [chargeback.csv, chargeback_detail.csv, container_failures.csv, index.html, node_pools.csv,
    node_usage.csv, pool_advice.csv, recommendations.csv, reconciliation.csv, report.json, request_changes.csv,
    spark_runs.csv, unpriced.csv, usage.csv, volume_usage.csv, workload_usage.csv]
  period report.json: [format_version, period, period.kind, period.start, period.end, period.time_zone,
    final, revision, revisions, history_id, change_id, by_schedule, snapshots, snapshots.cluster,
    snapshots.taken_at, snapshots.complete, totals, totals.cpu_core_hours, totals.memory_gib_hours,
    totals.gpu_hours, totals.cpu_core_hours_estimated, totals.memory_gib_hours_estimated, totals.gpu_hours_estimated,
    totals.previous_cpu_core_hours, totals.previous_memory_gib_hours, totals.previous_gpu_hours, totals.cpu_change_fraction,
    totals.memory_change_fraction, totals.gpu_change_fraction, resources, resources.name, resources.requested,
    resources.allocatable, resources.request_fraction, resources.used, resources.efficiency, cost,
    cost.currency, cost.total_cost, cost.direct_cost, cost.shared_cost, cost.idle_cost, cost.node_cost,
    cost.fargate_cost, cost.fixed_cost, cost.fully_priced, cost.previous_total_cost, cost.cost_change_fraction,
    cost.volume_cost, cost.item_cost, cost.cost_basis, coverage, coverage.period_hours, coverage.observed_hours,
    coverage.fraction, coverage.clusters, coverage.clusters.cluster, coverage.clusters.observed_hours,
    coverage.clusters.previous_observed_hours, coverage.clusters.final, coverage.clusters.watched_hours,
    findings, findings.code, findings.title, findings.evidence, findings.action, findings.severity,
    findings.cluster, findings.as_of, warnings, warnings.level, warnings.code, warnings.message, notes,
    files, files.NAME, files.NAME.sha256, files.NAME.bytes, links, links.index, links.latest]
  chargeback.csv: [period_start, period_end, final, cluster, team, cpu_core_hours, memory_gib_hours,
    gpu_hours, cpu_core_hours_estimated, memory_gib_hours_estimated, gpu_hours_estimated, currency,
    direct_cost, shared_cost, idle_cost, total_cost, fully_priced, previous_total_cost, cost_change_fraction,
    cpu_efficiency, memory_efficiency, cost_basis]
  chargeback_detail.csv: [period_start, period_end, final, cluster, team, item, namespace, workload_kind,
    workload, name, run_id, cpu_core_hours, memory_gib_hours, gpu_hours, cpu_core_hours_estimated,
    memory_gib_hours_estimated, gpu_hours_estimated, currency, cost, fully_priced, cost_basis]
  node_usage.csv: [period_start, period_end, final, cluster, pool, instance_type, capacity_type, node_hours,
    node_hours_estimated, cpu_allocatable_core_hours, memory_allocatable_gib_hours, gpu_allocatable_hours,
    currency, cost, fully_priced, cost_basis]
  pool_advice.csv: [cluster, pool, currency, cost, idle_cost, peak_at, peak_node_count, needed_node_count,
    monthly_node_saving, monthly_request_saving, needed_node_count_after_advice, monthly_node_saving_after_advice,
    cheaper_instance_type, cheaper_node_count, reason]
  recommendations.csv: [cluster, namespace, team, workload_kind, workload, container, role, cpu_request_cores,
    memory_request_bytes, recommended_cpu_cores, recommended_memory_bytes, worthwhile, reason, days_observed,
    monthly_saving]
  reconciliation.csv: [period_start, period_end, final, cluster, item, name, instance_id, node_hours,
    currency, billed_cost, allocated_cost, gap]
  request_changes.csv: [cluster, namespace, team, workload_kind, workload, role, changed_at, previous_cpu_request_cores,
    cpu_request_cores, previous_memory_request_bytes, memory_request_bytes, saving, oom_kills_since]
  spark_runs.csv: [period_start, period_end, final, cluster, namespace, workload, name, run_id, state,
    started_at, ended_at, cpu_core_hours, memory_gib_hours, gpu_hours, cpu_core_hours_estimated, memory_gib_hours_estimated,
    gpu_hours_estimated, team, currency, cost, fully_priced, mean_cpu_usage_cores, mean_memory_usage_bytes,
    peak_cpu_usage_cores, peak_memory_usage_bytes, cpu_efficiency, memory_efficiency, attempt, retried,
    driver_pending_seconds, executor_pending_seconds, executors_lost, executors_oom_killed, executors_out_of_heap,
    executors_evicted, executors_preempted, executors_node_lost, executors_failed, lost_executor_core_hours,
    wasted_core_hours, wasted_gib_hours, wasted_gpu_hours, wasted_cost, cost_basis]
  unpriced.csv: [cluster, kind, instance_type, capacity_type, node_hours, cpu_core_hours]
  usage.csv: [period_start, period_end, final, cluster, namespace, cpu_core_hours, memory_gib_hours,
    gpu_hours, cpu_core_hours_estimated, memory_gib_hours_estimated, gpu_hours_estimated, previous_cpu_core_hours,
    previous_memory_gib_hours, previous_gpu_hours, cpu_change_fraction, memory_change_fraction, gpu_change_fraction,
    currency, cost, fully_priced, mean_cpu_usage_cores, mean_memory_usage_bytes, cpu_efficiency, memory_efficiency,
    cost_basis]
  volume_usage.csv: [period_start, period_end, final, cluster, namespace, team, workload_kind, workload,
    storage_class, gib_hours, currency, cost, fully_priced, cost_basis]
  workload_usage.csv: [period_start, period_end, final, cluster, namespace, workload_kind, workload,
    cpu_core_hours, memory_gib_hours, gpu_hours, cpu_core_hours_estimated, memory_gib_hours_estimated,
    gpu_hours_estimated, team, currency, cost, fully_priced, mean_cpu_usage_cores, mean_memory_usage_bytes,
    peak_cpu_usage_cores, peak_memory_usage_bytes, cpu_efficiency, memory_efficiency, cost_basis]
  team folder: [chargeback.csv, chargeback_detail.csv, container_failures.csv, index.html, recommendations.csv,
    report.json, request_changes.csv, spark_runs.csv, usage.csv, volume_usage.csv, workload_usage.csv]
  team report.json: [format_version, team, period, period.kind, period.start, period.end, period.time_zone,
    final, revision, revisions, history_id, totals, totals.cpu_core_hours, totals.memory_gib_hours,
    totals.gpu_hours, totals.cpu_core_hours_estimated, totals.memory_gib_hours_estimated, totals.gpu_hours_estimated,
    cost, cost.currency, cost.total_cost, cost.direct_cost, cost.shared_cost, cost.idle_cost, cost.fully_priced,
    cost.previous_total_cost, cost.cost_change_fraction, cost.daily_cost_change_fraction, cost.cost_basis,
    budget, months, months.month, months.cost, months.cpu_core_hours, months.complete, coverage, coverage.period_hours,
    coverage.observed_hours, coverage.fraction, coverage.clusters, coverage.clusters.cluster, coverage.clusters.observed_hours,
    coverage.clusters.previous_observed_hours, coverage.clusters.final, coverage.clusters.watched_hours,
    largest, largest.workload, largest.cost, largest.cpu_core_hours, advice, findings, findings.code,
    findings.title, findings.evidence, findings.action, findings.severity, findings.cluster, findings.as_of,
    warnings, warnings.level, warnings.code, warnings.message, notes, files, files.NAME, files.NAME.sha256,
    files.NAME.bytes]

printed columns:
  nodes: [cluster, node, pool, zone, instance_type, capacity_type, ready, cordoned, virtual, conditions,
    pod_count, unreadable_pod_count, cpu_request_cores, cpu_limit_cores, memory_request_bytes, memory_limit_bytes,
    ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests, cpu_allocatable_cores,
    memory_allocatable_bytes, ephemeral_allocatable_bytes, gpu_allocatable, pod_allocatable, cpu_free_cores,
    memory_free_bytes, cpu_request_fraction, cpu_limit_fraction, memory_request_fraction, memory_limit_fraction,
    ephemeral_request_fraction, ephemeral_limit_fraction, gpu_request_fraction, pod_fraction, cpu_usage_cores,
    memory_usage_bytes, cpu_efficiency, memory_efficiency, cpu_usage_fraction, memory_usage_fraction]
  namespaces: [cluster, namespace, pod_count, unreadable_pod_count, cpu_request_cores, cpu_limit_cores,
    memory_request_bytes, memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request,
    extended_requests, pending_pod_count, pending_cpu_cores, pending_memory_bytes, pending_gpu, unlaunched_cpu_cores,
    unlaunched_memory_bytes, unlaunched_gpu, committed_cpu_cores, committed_memory_bytes, committed_gpu,
    team, cpu_usage_cores, memory_usage_bytes, cpu_efficiency, memory_efficiency, measured_pod_count,
    cpu_unused_cores, memory_unused_bytes]
  spark: [cluster, namespace, kind, name, run_id, application_id, workload_kind, workload, state,
    has_cr, started_at, ended_at, age_seconds, executors_declared, executors_running, executors_pending,
    executors_offloaded, dynamic, executors_initial, executors_min, executors_max, driver_cpu_request_cores,
    driver_cpu_limit_cores, driver_memory_request_bytes, driver_memory_limit_bytes, driver_memory_overhead_bytes,
    driver_gpu_request, executor_cpu_request_cores, executor_cpu_limit_cores, executor_memory_request_bytes,
    executor_memory_limit_bytes, executor_memory_overhead_bytes, executor_gpu_request, memory_overhead_fraction,
    pod_count, placeholder_count, cpu_request_cores, cpu_limit_cores, memory_request_bytes, memory_limit_bytes,
    ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests, unlaunched_cpu_cores,
    unlaunched_memory_bytes, schedule, next_run_at, next_run_cpu_cores, next_run_memory_bytes, next_run_fits_quota,
    problem, detail, team, cpu_usage_cores, memory_usage_bytes, cpu_efficiency, memory_efficiency]
  pending: [cluster, namespace, pod, cause, reason, node_count, explanation, workload_kind, workload,
    pending_since, waited_seconds, is_demand, cpu_request_cores, cpu_limit_cores, memory_request_bytes,
    memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests,
    not_evaluated, scheduler_message]
  fit: [cluster, kind, namespace, name, part, fits, wanted, wanted_fit, fits_on_nodes, fits_in_quota,
    exact, pools, nodes, stopped_by, reasons, caveats, requests, cpu_request_cores, cpu_limit_cores,
    memory_request_bytes, memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request,
    extended_requests, scaling_adds, scaling]
  recommend: [cluster, namespace, team, workload_kind, workload, container, role, cpu_request_cores,
    memory_request_bytes, recommended_cpu_cores, recommended_memory_bytes, worthwhile, reason, days_observed,
    monthly_saving]
  check: [part, status, detail]

views:
  daily_chargeback: [cluster, day, final, team, cpu_core_hours, memory_gib_hours, gpu_hours, cpu_core_hours_estimated,
    memory_gib_hours_estimated, gpu_hours_estimated, currency, direct_cost, shared_cost, idle_cost,
    total_cost, fully_priced, cost_basis]
  daily_container_failures: [cluster, day, final, namespace, team, workload_kind, workload, container,
    role, restart_count, oom_kill_count, heap_exhaustion_count, memory_limit_bytes, crash_loop_restart_count]
  daily_costs: [cluster, day, final, namespace, team, workload_kind, workload, cpu_core_hours, memory_gib_hours,
    gpu_hours, cpu_core_hours_estimated, memory_gib_hours_estimated, gpu_hours_estimated, currency,
    cost, fully_priced, cost_basis]
  daily_node_costs: [cluster, day, final, pool, instance_type, capacity_type, node_hours, currency,
    cost, core_hour, gib_hour, gpu_hour, cost_basis]
  daily_node_pools: [cluster, day, node_pool, resource, hard, peak]
  daily_nodes: [cluster, day, final, pool, instance_type, capacity_type, virtual, cpu_allocatable_cores,
    memory_allocatable_bytes, gpu_allocatable, node_hours, node_hours_estimated]
  daily_quotas: [cluster, day, namespace, quota, scope, resource, unit, hard, peak_used]
  daily_real_usage: [cluster, day, namespace, workload_kind, workload, sample_count, mean_cpu_usage_cores,
    mean_memory_usage_bytes, peak_cpu_usage_cores, peak_memory_usage_bytes, cpu_efficiency, memory_efficiency]
  daily_usage: [cluster, day, final, namespace, team, workload_kind, workload, cpu_core_hours, memory_gib_hours,
    gpu_hours, cpu_core_hours_estimated, memory_gib_hours_estimated, gpu_hours_estimated]
  daily_volumes: [cluster, day, final, namespace, team, workload_kind, workload, storage_class, gib_hours,
    currency, cost, fully_priced, cost_basis]
  hourly_namespaces: [cluster, hour, namespace, sample_count, mean_pod_count, peak_pod_count, mean_cpu_request_cores,
    peak_cpu_request_cores, mean_memory_request_bytes, peak_memory_request_bytes, mean_gpu_request,
    peak_gpu_request, mean_cpu_usage_cores, peak_cpu_usage_cores, mean_memory_usage_bytes, peak_memory_usage_bytes]
  hourly_nodes: [cluster, hour, node, pool, instance_type, capacity_type, virtual, cpu_allocatable_cores,
    memory_allocatable_bytes, gpu_allocatable, sample_count, mean_pod_count, peak_pod_count, mean_cpu_request_cores,
    peak_cpu_request_cores, mean_memory_request_bytes, peak_memory_request_bytes, mean_gpu_request,
    peak_gpu_request, mean_cpu_usage_cores, peak_cpu_usage_cores, mean_memory_usage_bytes, peak_memory_usage_bytes]
  namespace_history: [cluster, taken_at, namespace, pod_count, unreadable_pod_count, cpu_request_cores,
    cpu_limit_cores, memory_request_bytes, memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes,
    gpu_request, extended_requests, pending_pod_count, pending_cpu_cores, pending_memory_bytes, pending_gpu,
    unlaunched_cpu_cores, unlaunched_memory_bytes, unlaunched_gpu, committed_cpu_cores, committed_memory_bytes,
    committed_gpu, team, cpu_usage_cores, memory_usage_bytes, cpu_efficiency, memory_efficiency, measured_pod_count,
    cpu_unused_cores, memory_unused_bytes]
  node_history: [cluster, taken_at, node, zone, pool, instance_type, capacity_type, virtual, ready,
    cordoned, conditions, pod_count, unreadable_pod_count, cpu_request_cores, cpu_limit_cores, memory_request_bytes,
    memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests,
    cpu_allocatable_cores, memory_allocatable_bytes, gpu_allocatable, ephemeral_allocatable_bytes,
    pod_allocatable, cpu_free_cores, memory_free_bytes, cpu_request_fraction, cpu_limit_fraction,
    memory_request_fraction, memory_limit_fraction, ephemeral_request_fraction, ephemeral_limit_fraction,
    gpu_request_fraction, pod_fraction, cpu_usage_cores, memory_usage_bytes, cpu_efficiency, memory_efficiency,
    cpu_usage_fraction, memory_usage_fraction]
  node_lifetimes: [cluster, node, node_uid, zone, pool, instance_type, capacity_type, virtual, started_at,
    ended_at, end_estimated, cpu_allocatable_cores, memory_allocatable_bytes, gpu_allocatable, ephemeral_allocatable_bytes]
  pod_lifetimes: [cluster, namespace, team, workload_kind, workload, pod, pod_uid, node, run_id, role,
    seen, started_at, ended_at, end_estimated, cpu_request_cores, cpu_limit_cores, memory_request_bytes,
    memory_limit_bytes, ephemeral_request_bytes, ephemeral_limit_bytes, gpu_request, extended_requests,
    cpu_core_hours, memory_gib_hours, gpu_hours, cpu_core_hours_estimated, memory_gib_hours_estimated,
    gpu_hours_estimated, provisioned_cpu_cores, provisioned_memory_bytes, pending_seconds, end_reason]
  settings_history: [cluster, setting, subject, field, value, amount, valid_from, valid_until, version,
    stored_by, stored_at, replaced_by_version, replaced_at]
  snapshots: [cluster, taken_at, complete, whole, node_count, pod_count]
  spark_run_costs: [cluster, namespace, team, workload_kind, workload, name, run_id, cpu_core_hours,
    memory_gib_hours, gpu_hours, cpu_core_hours_estimated, memory_gib_hours_estimated, gpu_hours_estimated,
    currency, cost, fully_priced, cost_basis, wasted_cost]
  spark_run_real_usage: [cluster, namespace, name, run_id, sample_count, mean_cpu_usage_cores, mean_memory_usage_bytes,
    peak_cpu_usage_cores, peak_memory_usage_bytes, cpu_efficiency, memory_efficiency]
  spark_runs: [cluster, namespace, team, workload_kind, workload, name, run_id, state, started_at,
    ended_at, end_recorded, cpu_core_hours, memory_gib_hours, gpu_hours, cpu_core_hours_estimated,
    memory_gib_hours_estimated, gpu_hours_estimated, attempt, retried, driver_pending_seconds, executor_pending_seconds,
    executors_lost, executors_oom_killed, executors_out_of_heap, executors_evicted, executors_preempted,
    executors_node_lost, executors_failed, lost_executor_core_hours, wasted_core_hours, wasted_gib_hours,
    wasted_gpu_hours]

codes:
  notices: [cluster_missing, long_pending, low_coverage, not_in_dump, spark_driver_without_executors,
    spark_fatal_setting, spark_finished_holds_pods, spark_invalid_schedule, spark_refused_spec, totals_lack_nodes,
    totals_lack_pods, unlisted_node, unpriced, unreadable_object, unseen_nodes, volumes_unknown]
  findings: [cpu_requests_above_usage, idle_capacity, idle_gpus, long_pending, memory_overcommit,
    memory_requests_above_usage, pods_without_requests, quota_nearly_full, sick_nodes, spark_leftovers,
    spark_misconfigured, stranded_capacity]
  Spark problems: [driver_without_executors, fatal_setting, finished_holds_pods, invalid_schedule,
    refused_spec]
  pending causes: [being_deleted, fits_now, gated, never_fits, no_room, not_evaluated, placement_rules]
