# Example alert rules for Prometheus.
groups:
  - name: stoker
    rules:
      - alert: StokerDoesNoWork
        expr: time() - stoker_last_look_timestamp_seconds > 60
        for: 2m
        annotations:
          summary: It cannot use its state. Its log has the cause.
      - alert: StokerQueueIsOld
        expr: stoker_queue_age_seconds > 300
        for: 10m
        annotations:
          summary: Changes wait for a worker. Add one, or raise --share.
      - alert: StokerCloudCallsFail
        expr: sum by (service) (rate(stoker_cloud_call_failures_total[5m])) > 0.5
        for: 10m
        annotations:
          summary: "{{ $labels.service }} gives no usable answers."
      - alert: StokerRequestsFail
        expr: sum(rate(stoker_requests_total{status=~"50[03]"}[5m])) > 0.1
        for: 10m
        annotations:
          summary: Requests fail. The log has the causes, under their ids.
      - alert: StokerOwnersAreBlocked
        expr: stoker_blocked_owners > 0
        for: 1d
        annotations:
          summary: Stacks or clusters wait for someone to clear a blocker.
      - alert: StokerAuthoritiesAreDead
        expr: stoker_dead_authorities > 0
        for: 1h
        annotations:
          summary: Stacks or clusters neither heal nor scale until a member changes them.
      - alert: StokerWebhookIsBehind
        expr: stoker_webhook_age_seconds > 900
        annotations:
          summary: A webhook does not accept its messages.
