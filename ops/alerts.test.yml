# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a slow wait fires, and clears after five minutes
    interval: 1m
    input_series:
      - { series: 'redlatch_slow_waits_total{group="order"}', values: 0x9 1x20 }
    alert_rule_test:
      - { eval_time: 9m, alertname: RedlatchSlowWaits, exp_alerts: [] }
      - eval_time: 11m
        alertname: RedlatchSlowWaits
        exp_alerts:
          - exp_labels: { severity: warning, group: order }
            exp_annotations:
              summary: Callers waited over slow_wait (500 ms by default) for order; their logs name the holder
      - { eval_time: 17m, alertname: RedlatchSlowWaits, exp_alerts: [] }

  - name: a lost lease fires
    interval: 1m
    input_series:
      - { series: 'redlatch_leases_lost_total{group="order", reason="expired"}', values: 0x9 1x20 }
    alert_rule_test:
      - { eval_time: 9m, alertname: RedlatchLeaseLost, exp_alerts: [] }
      - eval_time: 11m
        alertname: RedlatchLeaseLost
        exp_alerts:
          - exp_labels: { severity: critical, group: order, reason: expired }
            exp_annotations:
              summary: A lease on order was lost (expired); check the work that it guarded
      - { eval_time: 17m, alertname: RedlatchLeaseLost, exp_alerts: [] }

  - name: so does one that was lost before the first scrape
    interval: 1m
    input_series:
      - { series: 'redlatch_leases_lost_total{group="order", reason="removed"}', values: _x10 1x20 }
    alert_rule_test:
      - eval_time: 11m
        alertname: RedlatchLeaseLost
        exp_alerts:
          - exp_labels: { severity: critical, group: order, reason: removed }
            exp_annotations:
              summary: A lease on order was lost (removed); check the work that it guarded
      - { eval_time: 17m, alertname: RedlatchLeaseLost, exp_alerts: [] }

  - name: an old loss does not fire again after a gap in the scrapes
    interval: 1m
    input_series:
      - { series: 'redlatch_leases_lost_total{group="order", reason="removed"}', values: 1x9 stale _x10 1x9 }
    alert_rule_test:
      - { eval_time: 23m, alertname: RedlatchLeaseLost, exp_alerts: [] }

  - name: only a wait that stays over 500 ms is stuck
    interval: 1m
    input_series:
      - { series: 'redlatch_oldest_wait_seconds{group="order"}', values: 0.4x5 9 0 0.6x5 }
    alert_rule_test:
      - { eval_time: 5m, alertname: RedlatchQueueStuck, exp_alerts: [] }
      - { eval_time: 6m, alertname: RedlatchQueueStuck, exp_alerts: [] }
      - eval_time: 11m
        alertname: RedlatchQueueStuck
        exp_alerts:
          - exp_labels: { severity: warning, group: order }
            exp_annotations:
              summary: Waits for order have stayed over 500 ms; redlatch top shows the holder

  - name: an outage fires, and one failed scrape does not
    interval: 1m
    input_series:
      - { series: 'redlatch_up', values: 1 0 1 0x5 }
      - { series: 'redlatch_node_up{node="a"}', values: 1 0 1 0x5 }
    alert_rule_test:
      - { eval_time: 1m, alertname: RedlatchUnreachable, exp_alerts: [] }
      - { eval_time: 1m, alertname: RedlatchNodeDown, exp_alerts: [] }
      - eval_time: 5m
        alertname: RedlatchUnreachable
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Some or all locks cannot be reached; run redlatch doctor
      - eval_time: 5m
        alertname: RedlatchNodeDown
        exp_alerts:
          - exp_labels: { severity: warning, node: a }
            exp_annotations:
              summary: a does not answer

  - name: new evictions and slow scripts fire, and old ones do not
    interval: 1m
    input_series:
      - { series: 'redlatch_node_evicted_keys_total{node="a"}', values: 7x9 8x9 }
      - { series: 'redlatch_node_slow_scripts_total{node="a"}', values: 7x9 8x9 }
    alert_rule_test:
      - { eval_time: 3m, alertname: RedlatchEvictions, exp_alerts: [] }
      - { eval_time: 3m, alertname: RedlatchSlowScripts, exp_alerts: [] }
      - eval_time: 11m
        alertname: RedlatchEvictions
        exp_alerts:
          - exp_labels: { severity: critical, node: a }
            exp_annotations:
              summary: a evicts keys, and grants no lock meanwhile; set maxmemory-policy noeviction
      - eval_time: 11m
        alertname: RedlatchSlowScripts
        exp_alerts:
          - exp_labels: { severity: warning, node: a }
            exp_annotations:
              summary: Scripts held a up; redlatch slowlog names them

  - name: memory is low only against a limit
    interval: 1m
    input_series:
      - { series: 'redlatch_node_memory_bytes{node="a"}', values: 95x9 }
      - { series: 'redlatch_node_memory_limit_bytes{node="a"}', values: 100x9 }
      - { series: 'redlatch_node_memory_bytes{node="b"}', values: 95x9 }
      - { series: 'redlatch_node_memory_limit_bytes{node="b"}', values: 0x9 }
    alert_rule_test:
      - eval_time: 6m
        alertname: RedlatchMemoryLow
        exp_alerts:
          - exp_labels: { severity: warning, node: a }
            exp_annotations:
              summary: a is near maxmemory, where it grants no lock

  - name: a replica that leaves is missed
    interval: 1m
    input_series:
      - { series: 'redlatch_node_primary{node="a"}', values: 1x20 }
      - { series: 'redlatch_node_replicas{node="a"}', values: 2x9 1x9 }
      - { series: 'redlatch_node_replicas_in_step{node="a"}', values: 2x9 1x9 }
    alert_rule_test:
      - { eval_time: 9m, alertname: RedlatchReplicaBehind, exp_alerts: [] }
      - eval_time: 13m
        alertname: RedlatchReplicaBehind
        exp_alerts:
          - exp_labels: { severity: warning, node: a }
            exp_annotations:
              summary: A replica of a lags or has gone, which slows grants
