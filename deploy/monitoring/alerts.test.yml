# promtool test rules deploy/monitoring/alerts.test.yml
#
# Each test asks for all the alerts that are firing, so it also shows that the others keep quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: cold keys are counted once for each shard, however many replicas see them
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="a", shard="0/2"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="b", shard="0/2"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="c", shard="1/2"}', values: 1x40}
      - {series: 'keepwarm_overdue_keys{job="k", instance="a", group="g"}', values: 7x40}
      - {series: 'keepwarm_overdue_keys{job="k", instance="b", group="g"}', values: 7x40}
      - {series: 'keepwarm_overdue_keys{job="k", instance="c", group="g"}', values: 3x40}
    promql_expr_test:
      - expr: &firing group without (job, severity, alertstate) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="KeepwarmKeysCold", group="g"}', value: 1}
    alert_rule_test:
      - eval_time: 3m
        alertname: KeepwarmKeysCold
        exp_alerts:
          - exp_labels: {severity: critical, job: k, group: g}
            exp_annotations:
              summary: 10 keys of g are stale or missing
              runbook: docs/runbook.md#keepwarmkeyscold

  - name: an app that always has a key deleted, a slow cutover and a blip of errors are normal life
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="a", shard="0/2"}', values: 1x40}
      - {series: 'keepwarm_keys{job="k", instance="a", state="missing", group="g"}', values: 2x40}
      - {series: 'keepwarm_min_remaining_ttl_seconds{job="k", instance="a", group="g"}', values: 0x40}
      - {series: 'keepwarm_refresh_ahead_seconds{job="k", instance="a", group="g"}', values: 600x40}
      - {series: 'keepwarm_overdue_keys{job="k", instance="a", group="g"}', values: 0x5 9000 400 0x30}
      - {series: 'keepwarm_origin_requests_total{job="k", instance="a", origin="o", outcome="error"}', values: 0x5 4x30}
      - {series: 'keepwarm_origin_requests_total{job="k", instance="a", origin="o", outcome="ok"}', values: 0x5 1x30}
      - {series: 'keepwarm_origin_budget_wait_seconds_total{job="k", instance="a", origin="o"}', values: 0x5 60+60x4 300x25}
    promql_expr_test:
      - expr: &ever count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 30m
        exp_samples: []

  - name: keys that no replica can read are urgent
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="a", shard="0/1"}', values: 1x40}
      - {series: 'keepwarm_redis_up{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_unknown_keys{job="k", instance="a", group="g"}', values: 5x40}
      - {series: 'keepwarm_shard_info{job="k", instance="b", shard="0/1"}', values: 1x40}
      - {series: 'keepwarm_redis_up{job="k", instance="b"}', values: 1x40}
      - {series: 'keepwarm_unknown_keys{job="k", instance="b", group="g"}', values: 5x40}
      - {series: 'keepwarm_unknown_keys{job="k", instance="a", group="well"}', values: 5x40}
      - {series: 'keepwarm_unknown_keys{job="k", instance="b", group="well"}', values: 0x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KeepwarmKeysUnknown", group="g"}', value: 1}

  - name: a failed rebuild counts only until some replica succeeds
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_bloom_rebuilds_total{job="k", instance="a", group="g", outcome="failed"}', values: 0+1x40}
      - {series: 'keepwarm_bloom_rebuilds_total{job="k", instance="a", group="well", outcome="failed"}', values: 0 1x39}
      - {series: 'keepwarm_bloom_rebuilds_total{job="k", instance="b", group="well", outcome="built"}', values: 0 0 1x38}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KeepwarmBloomFailing", group="g"}', value: 1}

  - name: changes are down when no replica of a shard follows them, and behind when the lag lasts
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="a", shard="0/1"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="b", shard="0/1"}', values: 1x40}
      - {series: 'keepwarm_changes_up{job="k", instance="a", group="g"}', values: 0x40}
      - {series: 'keepwarm_changes_up{job="k", instance="b", group="g"}', values: 1x9 0x30}
      - {series: 'keepwarm_changes_lag_seconds{job="k", instance="b", group="h"}', values: 90x2 0x3 90x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="KeepwarmChangesDown", group="g"}', value: 1}
          - {labels: '{alertname="KeepwarmChangesBehind", group="h"}', value: 1}

  - name: freshness that runs down warns before it ends
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_min_remaining_ttl_seconds{job="k", instance="a", group="g"}', values: 600-60x9 1800x9}
      - {series: 'keepwarm_refresh_ahead_seconds{job="k", instance="a", group="g"}', values: 600x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="KeepwarmKeysExpiring", group="g"}', value: 1}

  - name: freshness that runs down to a cutover is as it should be
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_min_remaining_ttl_seconds{job="k", instance="a", group="g"}', values: 600-60x9 1800x9}
      - {series: 'keepwarm_refresh_ahead_seconds{job="k", instance="a", group="g"}', values: 600x40}
      - {series: 'keepwarm_next_cutover_timestamp_seconds{job="k", instance="a", group="g"}', values: 600x9 87000x9}
    promql_expr_test:
      - expr: *ever
        eval_time: 15m
        exp_samples: []

  - name: a failing origin is named once for all replicas
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_origin_requests_total{job="k", instance="a", origin="o", outcome="error"}', values: 0+6x40}
      - {series: 'keepwarm_origin_requests_total{job="k", instance="b", origin="o", outcome="timeout"}', values: 0+3x40}
      - {series: 'keepwarm_origin_requests_total{job="k", instance="b", origin="o", outcome="ok"}', values: 0+1x40}
      - {series: 'keepwarm_origin_requests_total{job="k", instance="a", origin="well", outcome="error"}', values: 0+1x40}
      - {series: 'keepwarm_origin_requests_total{job="k", instance="a", origin="well", outcome="ok"}', values: 0+99x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KeepwarmOriginFailing", origin="o"}', value: 1}
    alert_rule_test:
      - eval_time: 6m
        alertname: KeepwarmOriginFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: k, origin: o}
            exp_annotations:
              summary: Loads from origin o are failing
              runbook: docs/runbook.md#keepwarmoriginfailing

  - name: a budget that is always spent is too small, and waits of replicas do not add up
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_origin_budget_wait_seconds_total{job="k", instance="a", origin="o"}', values: 0+57x40}
      - {series: 'keepwarm_origin_budget_wait_seconds_total{job="k", instance="a", origin="well"}', values: 0+30x40}
      - {series: 'keepwarm_origin_budget_wait_seconds_total{job="k", instance="b", origin="well"}', values: 0+30x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="KeepwarmBudgetTooSmall", origin="o"}', value: 1}

  - name: a list with no copy is urgent, and one with an old copy or bad ids is not
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_list_loaded{job="k", instance="a", group="g", list="new"}', values: 0x40}
      - {series: 'keepwarm_list_last_fetch_successful{job="k", instance="a", group="g", list="new"}', values: 0x40}
      - {series: 'keepwarm_list_loaded{job="k", instance="a", group="g", list="old"}', values: 1x40}
      - {series: 'keepwarm_list_last_fetch_successful{job="k", instance="a", group="g", list="old"}', values: 0x40}
      - {series: 'keepwarm_list_bad_ids{job="k", instance="a", group="g", list="typo"}', values: 2x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="KeepwarmListNeverLoaded", group="g", list="new"}', value: 1}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="KeepwarmListNeverLoaded", group="g", list="new"}', value: 1}
          - {labels: '{alertname="KeepwarmListFailing", group="g", list="old"}', value: 1}
          - {labels: '{alertname="KeepwarmListHasBadIds", group="g", list="typo"}', value: 1}

  - name: one replica that refuses the config is enough
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_config_last_reload_successful{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_config_last_reload_successful{job="k", instance="b"}', values: 0x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KeepwarmConfigRefused"}', value: 1}

  - name: foreign keys are counted once for each shard
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="a", shard="0/2"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="b", shard="0/2"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="c", shard="1/2"}', values: 1x40}
      - {series: 'keepwarm_keys{job="k", instance="a", state="foreign", group="g"}', values: 2x40}
      - {series: 'keepwarm_keys{job="k", instance="b", state="foreign", group="g"}', values: 2x40}
      - {series: 'keepwarm_keys{job="k", instance="c", state="foreign", group="g"}', values: 2x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="KeepwarmForeignKeys", group="g"}', value: 1}
    alert_rule_test:
      - eval_time: 11m
        alertname: KeepwarmForeignKeys
        exp_alerts:
          - exp_labels: {severity: warning, job: k, group: g}
            exp_annotations:
              summary: 4 keys of g hold values that keepwarm will not overwrite
              runbook: docs/runbook.md#keepwarmforeignkeys

  - name: a pause is allowed half an hour
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_paused{job="k", instance="a", group="g"}', values: 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 29m
        exp_samples: []
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="KeepwarmLeftPaused", group="g"}', value: 1}

  - name: memory pressure counts even if it comes and goes
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_memory_pressure{job="k", instance="a", group="g"}', values: 1 0 1 0 1 0 1 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KeepwarmMemoryPressure"}', value: 1}

  - name: the loss of Redis is one alert
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="a", shard="0/2"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="c", shard="1/2"}', values: 1x40}
      - {series: 'keepwarm_shards{job="k", instance="a"}', values: 2x40}
      - {series: 'keepwarm_redis_up{job="k", instance="a"}', values: 0x40}
      - {series: 'keepwarm_redis_up{job="k", instance="c"}', values: 0x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="KeepwarmRedisUnreachable"}', value: 1}

  - name: a lost replica is a warning while its twin works, and a lost shard is urgent
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="a", shard="0/2"}', values: 1x40}
      - {series: 'keepwarm_shard_info{job="k", instance="c", shard="1/2"}', values: 1x40}
      - {series: 'keepwarm_shards{job="k", instance="a"}', values: 2x40}
      - {series: 'keepwarm_redis_up{job="k", instance="a"}', values: 1x40}
      - {series: 'up{job="k", instance="b"}', values: 0x40}
      - {series: 'keepwarm_redis_up{job="k", instance="c"}', values: 1x14 0x25}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="KeepwarmReplicaDown", instance="b"}', value: 1}
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="KeepwarmReplicaDown", instance="b"}', value: 1}
          - {labels: '{alertname="KeepwarmShardMissing"}', value: 1}

  - name: a deployment whose pods are gone is down, even beside one that works
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a", namespace="staging"}', values: 1x40}
      - {series: 'keepwarm_build_info{job="k", instance="b", namespace="shop"}', values: 1x5 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples: []
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="KeepwarmDown", namespace="shop"}', value: 1}

  - name: each problem of the verdict has its alert, and a bad id is not a failing origin
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="overlap"}', values: 0x40}
      - {series: 'keepwarm_origin_requests_total{job="k", instance="a", origin="o", outcome="error"}', values: 0+6x40}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="origin_failing", group="g", origin="idle"}', values: 2x40}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="ids_failing", group="g", origin="o"}', values: 2x3 3x37}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="app_lock", group="g", origin="o"}', values: 2x3 3x37}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="list_not_ready", group="g", origin="o", subject="s"}', values: 2x3 3x37}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="mostly_no_row", group="g", origin="o"}', values: 2x3 3x37}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="not_deleted", group="g", origin="o"}', values: 2x3 3x37}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="overlap", group="g", origin="o", subject="s"}', values: 2x3 3x37}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="redis_refuses", group="g", origin="o"}', values: 2x3 3x37}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="silent", group="g", origin="o"}', values: 2x3 3x37}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="KeepwarmOriginFailing", origin="idle"}', value: 1}
          - {labels: '{alertname="KeepwarmIdsFailing", group="g"}', value: 1}
          - {labels: '{alertname="KeepwarmAppLockHeld", group="g"}', value: 1}
          - {labels: '{alertname="KeepwarmListNotReady", group="g", subject="s"}', value: 1}
          - {labels: '{alertname="KeepwarmIdsHaveNoRow", group="g"}', value: 1}
          - {labels: '{alertname="KeepwarmExcludedKeysRemain", group="g"}', value: 1}
          - {labels: '{alertname="KeepwarmGroupsOverlap", group="g", subject="s"}', value: 1}
          - {labels: '{alertname="KeepwarmRedisRefuses", group="g"}', value: 1}
          - {labels: '{alertname="KeepwarmGroupSilent", group="g"}', value: 1}

  - name: a group that nobody reads is a warning only once that lasts
    interval: 1m
    input_series:
      - {series: 'keepwarm_build_info{job="k", instance="a"}', values: 1x40}
      - {series: 'keepwarm_problem_level{job="k", instance="a", kind="unread", group="g", origin="o"}', values: 2x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="KeepwarmKeysUnread", group="g"}', value: 1}

  - name: keepwarm that was never scraped is down
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="KeepwarmDown"}', value: 1}
