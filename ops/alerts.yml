# Prometheus alerts for Redlatch. The first group needs the library's metrics, the second the exporter's.
groups:
  - name: redlatch-clients
    rules:
      # In these two, the part after `or` catches a counter that had risen before it was first scraped.
      - alert: RedlatchSlowWaits
        expr: >
          sum by (job, group) (
            increase(redlatch_slow_waits_total[5m]) > 0
            or (redlatch_slow_waits_total unless last_over_time(redlatch_slow_waits_total[1h] offset 5m))
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: 'Callers waited over slow_wait (500 ms by default) for {{ $labels.group }}; their logs name the holder'
      - alert: RedlatchLeaseLost
        expr: >
          sum by (job, group, reason) (
            increase(redlatch_leases_lost_total[5m]) > 0
            or (redlatch_leases_lost_total unless last_over_time(redlatch_leases_lost_total[1h] offset 5m))
          ) > 0
        labels: { severity: critical }
        annotations:
          summary: 'A lease on {{ $labels.group }} was lost ({{ $labels.reason }}); check the work that it guarded'

  - name: redlatch-servers
    rules:
      - alert: RedlatchQueueStuck
        expr: redlatch_oldest_wait_seconds > 0.5
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'Waits for {{ $labels.group }} have stayed over 500 ms; redlatch top shows the holder'
      - alert: RedlatchUnreachable
        expr: redlatch_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Some or all locks cannot be reached; run redlatch doctor
      - alert: RedlatchNodeDown
        expr: redlatch_node_up == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.node }} does not answer'
      - alert: RedlatchEvictions
        expr: increase(redlatch_node_evicted_keys_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.node }} evicts keys, and grants no lock meanwhile; set maxmemory-policy noeviction'
      - alert: RedlatchMemoryLow
        expr: redlatch_node_memory_bytes / (redlatch_node_memory_limit_bytes > 0) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.node }} is near maxmemory, where it grants no lock'
      - alert: RedlatchSlowScripts
        expr: increase(redlatch_node_slow_scripts_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: 'Scripts held {{ $labels.node }} up; redlatch slowlog names them'
      - alert: RedlatchReplicaBehind
        expr: redlatch_node_replicas_in_step < max_over_time(redlatch_node_replicas[1h]) and redlatch_node_primary == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'A replica of {{ $labels.node }} lags or has gone, which slows grants'
