# Prometheus alert rules. They take each job for one cluster. Times and thresholds are starting points.
groups:
  - name: bobbin-cluster
    rules:
      - alert: BobbinNodeDown
        expr: up{job=~"bobbin.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          description: See whether the process runs, and read the end of its log.
      - alert: BobbinNoController
        expr: sum by (job) (bobbin_active_controller) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} has no active controller"
          description: No leader can be replaced and no topic made. Bring back a majority of the controllers.
      - alert: BobbinNodeCutOff
        expr: bobbin_has_controller == 0 and on (job) sum by (job) (bobbin_active_controller) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the controller"
          description: Check the network and the logins on the controller's listener. The node's log says why it fails.
      - alert: BobbinControllerUnsteady
        expr: increase(bobbin_controller_sessions_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps losing its controller"
          description: Look for slow metadata disks, stalled shards and lost packets between the controllers.
      - alert: BobbinBrokerFenced
        expr: max by (job) (bobbin_fenced_brokers and bobbin_has_controller == 1) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} brokers of {{ $labels.job }} are down or cut off"
          description: "`bobbin cluster status` names them. Start them, or unregister those that are gone for good."

  - name: bobbin-partitions
    rules:
      - alert: BobbinPartitionsWithoutLeader
        expr: max by (job) (bobbin_leaderless_partitions and bobbin_has_controller == 1) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} can be neither read nor written"
          description: Start a node that was in sync for them. `bobbin cluster status` names them.
      - alert: BobbinPartitionsUnderMinInSync
        expr: sum by (job) (bobbin_under_min_insync_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} refuse acks=all"
          description: Bring back their followers, and stop no further node.
      - alert: BobbinPartitionsUnderReplicated
        expr: sum by (job) (bobbin_under_replicated_partitions) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} have a replica out of sync"
          description: bobbin_replica_lag_records shows which follower is behind, and whether it gains.
      - alert: BobbinInSyncSetsFlapping
        expr: sum by (job, instance) (increase(bobbin_in_sync_shrinks_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Followers of {{ $labels.instance }} keep falling out of sync
          description: Compare the followers' journal latency, utilisation and network.
      - alert: BobbinReassignmentStuck
        expr: |
          sum by (job) (bobbin_reassigning_partitions) > 0
          and sum by (job) (deriv(bobbin_reassignment_remaining_bytes[10m])) >= 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A reassignment in {{ $labels.job }} comes no nearer to its end
          description: Its throttle may be below the rate of writes, or a new replica may be on a node that is down.

  - name: bobbin-disks
    rules:
      - alert: BobbinReplicasOffline
        expr: sum by (job, instance) (bobbin_offline_replicas) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} replicas on {{ $labels.instance }} are damaged or on a failed disk"
          description: The node's log names the files. See docs/repair.md.
      - alert: BobbinDataFolderOffline
        expr: max by (job, instance) (bobbin_offline_log_dirs) > 0
        labels: { severity: critical }
        annotations:
          summary: A data folder of {{ $labels.instance }} is missing or has failed
          description: See docs/disks.md.
      - alert: BobbinDiskFull
        expr: max by (job, instance) (bobbin_full_log_dirs) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses produces for lack of disk space"
          description: Shorten retention, or move partitions away. Produces resume by themselves.
      - alert: BobbinDiskFilling
        expr: |
          bobbin_disk_free_bytes / bobbin_disk_size_bytes < 0.15
          or (bobbin_disk_free_bytes / bobbin_disk_size_bytes < 0.4 and predict_linear(bobbin_disk_free_bytes[1h], 6 * 3600) < 0)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} free"
          description: It is nearly full, or will be within six hours. Shorten retention, or move partitions away.
      - alert: BobbinJournalSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (rate(bobbin_journal_write_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The p99 of journal writes on {{ $labels.instance }} is {{ $value | humanizeDuration }}
          description: Every acknowledgement waits for one. Look for a failing disk, or another process that uses it.
      - alert: BobbinCompactionFailing
        expr: sum by (job, instance) (increase(bobbin_failed_compactions_total[1h])) > 2
        labels: { severity: warning }
        annotations:
          summary: Compaction keeps failing on {{ $labels.instance }}
          description: Compacted topics grow meanwhile. The node's log says why.

  - name: bobbin-load
    rules:
      - alert: BobbinShardSaturated
        expr: rate(bobbin_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Shard {{ $labels.shard }} of {{ $labels.instance }} is {{ $value | humanizePercentage }} busy
          description: If other shards have room, run `bobbin cluster rebalance`. bobbin_hot_partition_bytes_per_second shows a hot key.
      - alert: BobbinShardStalling
        expr: rate(bobbin_stalled_seconds_total[5m]) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Shard {{ $labels.shard }} of {{ $labels.instance }} is stalled {{ $value | humanizePercentage }} of the time
          description: Look for another process on its core, a CPU quota or swapping, and run `bobbin tune check`.
      - alert: BobbinProduceSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (rate(bobbin_request_duration_seconds_bucket{api="Produce"}[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The p99 of produces on {{ $labels.instance }} is {{ $value | humanizeDuration }}
          description: The dashboard shows in which stage the time goes.
      - alert: BobbinRequestsFailing
        expr: |
          sum by (job, instance, api) (rate(bobbin_request_errors_total{api=~"Produce|Fetch|OffsetCommit"}[5m]))
          / sum by (job, instance, api) (rate(bobbin_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.api }} requests to {{ $labels.instance }} get an error"
          description: The error label of bobbin_request_errors_total says which.

  - name: bobbin-clients
    rules:
      - alert: BobbinGroupLagging
        expr: |
          max by (job, group, topic) (bobbin_group_lag_seconds) > 300
          and on (job, group) max by (job, group) (bobbin_group_members) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Group {{ $labels.group }} is {{ $value | humanizeDuration }} behind in {{ $labels.topic }}
          description: "`bobbin group lag` shows the partitions, and the member that has each."
      - alert: BobbinGroupStopped
        expr: |
          max by (job, group, topic) (bobbin_group_lag_seconds) > 900
          unless on (job, group) max by (job, group) (bobbin_group_members) > 0
        for: 10m
        labels: { severity: info }
        annotations:
          summary: Group {{ $labels.group }} has no members, and is {{ $value | humanizeDuration }} behind in {{ $labels.topic }}
          description: Start its consumers before retention removes the records, or delete the group.
      - alert: BobbinGroupLagIncomplete
        expr: |
          bobbin_group_lag_unknown_partitions > 0 or bobbin_group_lag_omitted > 0 or bobbin_group_lag_age_seconds > 300
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not show the present lag of all its groups"
          description: A leader does not answer, or the node has more groups than it shows. See docs/monitoring.md.
      - alert: BobbinTransactionsTimingOut
        expr: sum by (job) (increase(bobbin_transactions_total{outcome="timed_out"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Transactions in {{ $labels.job }} keep timing out
          description: Each holds up read_committed consumers until it does. Look for producers that crash or hang.
      - alert: BobbinLoginsFailing
        expr: sum by (job, mechanism) (rate(bobbin_login_failures_total[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Logins to {{ $labels.job }} by {{ $labels.mechanism }} keep failing
          description: The nodes' logs give the addresses.
