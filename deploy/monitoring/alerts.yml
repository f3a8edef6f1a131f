# Each alert has an entry in docs/runbook.md. Scrape every 30s or more often.
#
# `keepwarm_problem_level` is the verdict that the page, `status` and the log show. The other gauges are the facts that
# it is made from, and are used where an alert needs a count.
#
# A deployment is the targets that share `job` and `namespace`. Replicas report the same keys and
# shards report different ones, so counts of keys take the highest in each shard and add the shards.
groups:
  - name: keepwarm
    rules:
      # Overdue keys have each been cold for some seconds, which a cutover or the app's deletes do not cause.
      - alert: KeepwarmKeysCold
        expr: |
          sum by (job, namespace, group) (max by (job, namespace, group, shard) (
            keepwarm_overdue_keys * on (job, namespace, instance) group_left (shard) keepwarm_shard_info
          )) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} keys of {{ $labels.group }} are stale or missing"
          runbook: docs/runbook.md#keepwarmkeyscold

      # A key that cannot be read is never overdue. One replica that can read it is enough.
      - alert: KeepwarmKeysUnknown
        expr: |
          sum by (job, namespace, group) (min by (job, namespace, group, shard) (
            keepwarm_unknown_keys * on (job, namespace, instance) group_left (shard) keepwarm_shard_info
            and on (job, namespace, instance) keepwarm_redis_up == 1
          )) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} keys of {{ $labels.group }} cannot be read, although Redis answers"
          runbook: docs/runbook.md#keepwarmkeysunknown

      # Freshness is meant to run out at a cutover. Zero means cold already, which is the alert above.
      - alert: KeepwarmKeysExpiring
        expr: |
          min by (job, namespace, group) (
            0 < max_over_time(keepwarm_min_remaining_ttl_seconds[1m]) < keepwarm_refresh_ahead_seconds / 2
            unless keepwarm_next_cutover_timestamp_seconds - time() < keepwarm_refresh_ahead_seconds
          )
          unless on (job, namespace, group) keepwarm_overdue_keys > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Keys of {{ $labels.group }} are not being reloaded, and will soon go stale"
          runbook: docs/runbook.md#keepwarmkeysexpiring

      # The second part finds an origin that fails only some of the time. A few bad ids are not its fault.
      # `for` is longer than the window, so that one burst of errors cannot fire it.
      - alert: KeepwarmOriginFailing
        expr: |
          max by (job, namespace, origin) (keepwarm_problem_level{kind="origin_failing"}) > 0
          or (
            sum by (job, namespace, origin) (rate(keepwarm_origin_requests_total{outcome!="ok"}[2m]))
            / sum by (job, namespace, origin) (rate(keepwarm_origin_requests_total[2m])) > 0.25
            unless on (job, namespace, origin) keepwarm_problem_level{kind=~"ids_failing|list_not_ready"} > 0
          )
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Loads from origin {{ $labels.origin }} are failing"
          runbook: docs/runbook.md#keepwarmoriginfailing

      - alert: KeepwarmIdsFailing
        expr: max by (job, namespace, group) (keepwarm_problem_level{kind="ids_failing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Some ids of {{ $labels.group }} cannot be loaded, although the origin works"
          runbook: docs/runbook.md#keepwarmidsfailing

      - alert: KeepwarmAppLockHeld
        expr: max by (job, namespace, group) (keepwarm_problem_level{kind="app_lock"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Keys of {{ $labels.group }} wait for a lock that the app holds"
          runbook: docs/runbook.md#keepwarmapplockheld

      - alert: KeepwarmListNotReady
        expr: max by (job, namespace, group, subject) (keepwarm_problem_level{kind="list_not_ready"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The coming list {{ $labels.subject }} of {{ $labels.group }} is not ready"
          runbook: docs/runbook.md#keepwarmlistnotready

      - alert: KeepwarmIdsHaveNoRow
        expr: max by (job, namespace, group) (keepwarm_problem_level{kind="mostly_no_row"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Most listed ids of {{ $labels.group }} have no row"
          runbook: docs/runbook.md#keepwarmidshavenorow

      - alert: KeepwarmKeysUnread
        expr: max by (job, namespace, group) (keepwarm_problem_level{kind="unread"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The app reads no key of {{ $labels.group }}, so its template may be wrong"
          runbook: docs/runbook.md#keepwarmkeysunread

      - alert: KeepwarmExcludedKeysRemain
        expr: max by (job, namespace, group) (keepwarm_problem_level{kind="not_deleted"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Excluded keys of {{ $labels.group }} are still in Redis"
          runbook: docs/runbook.md#keepwarmexcludedkeysremain

      - alert: KeepwarmGroupsOverlap
        expr: max by (job, namespace, group, subject) (keepwarm_problem_level{kind="overlap"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} lists keys of {{ $labels.subject }}"
          runbook: docs/runbook.md#keepwarmgroupsoverlap

      - alert: KeepwarmRedisRefuses
        expr: max by (job, namespace, group) (keepwarm_problem_level{kind="redis_refuses"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Redis refuses commands for {{ $labels.group }}"
          runbook: docs/runbook.md#keepwarmredisrefuses

      - alert: KeepwarmGroupSilent
        expr: max by (job, namespace, group) (keepwarm_problem_level{kind="silent"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has stopped reporting, so nothing is known of its keys"
          runbook: docs/runbook.md#keepwarmgroupsilent

      - alert: KeepwarmBudgetTooSmall
        expr: max by (job, namespace, origin) (rate(keepwarm_origin_budget_wait_seconds_total[5m])) > 0.7
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Loads from origin {{ $labels.origin }} spend most of their time waiting for its request budget"
          runbook: docs/runbook.md#keepwarmbudgettoosmall

      - alert: KeepwarmListNeverLoaded
        expr: max by (job, namespace, group, list) (keepwarm_list_loaded == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "List {{ $labels.list }} of {{ $labels.group }} has never loaded, so its keys are not kept warm"
          runbook: docs/runbook.md#keepwarmlistneverloaded

      - alert: KeepwarmListFailing
        expr: max by (job, namespace, group, list) (keepwarm_list_last_fetch_successful == 0 and keepwarm_list_loaded == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "List {{ $labels.list }} of {{ $labels.group }} cannot be read, and keeps its last good ids"
          runbook: docs/runbook.md#keepwarmlistfailing

      - alert: KeepwarmListHasBadIds
        expr: max by (job, namespace, group, list) (keepwarm_list_bad_ids) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} entries of list {{ $labels.list }} of {{ $labels.group }} are skipped"
          runbook: docs/runbook.md#keepwarmlisthasbadids

      # One replica that follows is enough for its shard.
      - alert: KeepwarmChangesDown
        expr: |
          group by (job, namespace, group) (max by (job, namespace, group, shard) (
            keepwarm_changes_up * on (job, namespace, instance) group_left (shard) keepwarm_shard_info
          ) == 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The database's changes do not reach {{ $labels.group }}"
          runbook: docs/runbook.md#keepwarmchangesdown

      - alert: KeepwarmChangesBehind
        expr: max by (job, namespace, group) (keepwarm_changes_lag_seconds) > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Changes take {{ $value | humanizeDuration }} to reach {{ $labels.group }}"
          runbook: docs/runbook.md#keepwarmchangesbehind

      - alert: KeepwarmBloomFailing
        expr: |
          sum by (job, namespace, group) (increase(keepwarm_bloom_rebuilds_total{outcome="failed"}[30m])) > 0
          unless on (job, namespace, group) increase(keepwarm_bloom_rebuilds_total{outcome="built"}[1h]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The Bloom filter of {{ $labels.group }} cannot be rebuilt"
          runbook: docs/runbook.md#keepwarmbloomfailing

      - alert: KeepwarmConfigRefused
        expr: min by (job, namespace) (keepwarm_config_last_reload_successful) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An edit of the config was refused, and the last good one stays in force
          runbook: docs/runbook.md#keepwarmconfigrefused

      - alert: KeepwarmForeignKeys
        expr: |
          sum by (job, namespace, group) (max by (job, namespace, group, shard) (
            keepwarm_keys{state="foreign"} * on (job, namespace, instance) group_left (shard) keepwarm_shard_info
          )) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} keys of {{ $labels.group }} hold values that keepwarm will not overwrite"
          runbook: docs/runbook.md#keepwarmforeignkeys

      - alert: KeepwarmLeftPaused
        expr: max by (job, namespace, group) (keepwarm_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is still paused"
          runbook: docs/runbook.md#keepwarmleftpaused

      - alert: KeepwarmMemoryPressure
        expr: max by (job, namespace) (max_over_time(keepwarm_memory_pressure[2m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis evicts hot keys, or refuses writes, for lack of memory
          runbook: docs/runbook.md#keepwarmmemorypressure

      - alert: KeepwarmRedisUnreachable
        expr: max by (job, namespace) (keepwarm_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica can reach Redis
          runbook: docs/runbook.md#keepwarmredisunreachable

      - alert: KeepwarmShardMissing
        expr: |
          max by (job, namespace) (keepwarm_shards)
          - count by (job, namespace) (count by (job, namespace, shard) (
            keepwarm_shard_info and on (job, namespace, instance) keepwarm_redis_up == 1
          )) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} shards have no working replica"
          runbook: docs/runbook.md#keepwarmshardmissing

      - alert: KeepwarmReplicaDown
        expr: |
          group by (job, namespace, instance) (
            (up == 0 and on (job, namespace) keepwarm_build_info) or keepwarm_redis_up == 0
          )
          and on (job, namespace) keepwarm_redis_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replica {{ $labels.instance }} is down or cannot reach Redis"
          runbook: docs/runbook.md#keepwarmreplicadown

      # Deleted pods leave no `up` series, so this goes by what was there in the last day.
      - alert: KeepwarmDown
        expr: |
          (
            group by (job, namespace) (last_over_time(keepwarm_build_info[1d]))
            unless on (job, namespace) keepwarm_build_info
          )
          or absent_over_time(keepwarm_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of keepwarm answers
          runbook: docs/runbook.md#keepwarmdown
