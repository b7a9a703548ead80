# Rules group by job, so give each deployment a scrape job of its own.
groups:
  - name: synchint
    rules:
      - alert: SynchintAbsent
        expr: absent(synchint_dependency_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No synchint process is being scraped."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintabsent

      - alert: SynchintDependencyDown
        expr: synchint_dependency_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $labels.dependency }}."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintdependencydown

      - alert: SynchintWorkStuck
        expr: max by (job, step) (synchint_backlog_age_seconds{step!~"pacing|retry"}) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Work has waited {{ $value | humanizeDuration }} at step {{ $labels.step }}."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintworkstuck

      - alert: SynchintConsumerBehind
        expr: max by (job, stage) (synchint_consumer_lag) > 500
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Stage {{ $labels.stage }} is {{ $value }} parcels behind."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintconsumerbehind

      - alert: SynchintSlotDown
        expr: max by (job, slot) (synchint_slot_breaker) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The breaker of slot {{ $labels.slot }} has tripped."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintslotdown

      - alert: SynchintAuthorityDown
        expr: max by (job) (synchint_authority_breaker) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The authority is unavailable, so no push is sent."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintauthoritydown

      - alert: SynchintStageFailing
        expr: sum by (job, stage) (rate(synchint_stage_errors_total[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Stage {{ $labels.stage }} keeps failing."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintstagefailing

      - alert: SynchintPushesRefused
        expr: |
          sum by (job, slot) (rate(synchint_send_outcomes_total{outcome=~"refused|refused_final|token_dead"}[10m]))
            / sum by (job, slot) (rate(synchint_send_outcomes_total[10m])) > 0.25
          and sum by (job, slot) (increase(synchint_send_outcomes_total[10m])) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The provider turns back {{ $value | humanizePercentage }} of slot {{ $labels.slot }}'s pushes."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintpushesrefused

      - alert: SynchintQuarantineGrowing
        expr: sum by (job, reason) (increase(synchint_attempts_quarantined_total[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} tries were quarantined in 15 minutes ({{ $labels.reason }})."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintquarantinegrowing

      - alert: SynchintAttemptsExpiring
        expr: sum by (job) (increase(synchint_attempts_expired_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Attempts have passed their freshness deadline unsent."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintattemptsexpiring

      - alert: SynchintParcelsSetAside
        expr: sum by (job, stage) (increase(synchint_stage_set_aside_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stage {{ $labels.stage }} has set parcels aside."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintparcelssetaside

      - alert: SynchintBrokerLosingParcels
        expr: sum by (job) (increase(synchint_parcels_redriven_total[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Parcels keep being re-driven."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintbrokerlosingparcels

      - alert: SynchintOldSnapshot
        expr: max by (job) (synchint_postgres_xmin_age) > 500000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An old snapshot keeps vacuum from clearing the queue tables."
          runbook_url: https://github.com/synchint/synchint/blob/main/docs/monitoring.md#synchintoldsnapshot
