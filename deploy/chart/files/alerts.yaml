groups:
  - name: paddock
    rules:
      - alert: PaddockAbsent
        expr: absent(paddock_runs_running)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No replica of the runs service is reporting."}
      - alert: PaddockCallsFailing
        expr: sum(rate(paddock_rpc_calls_total{code=~"INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED"}[5m])) / sum(rate(paddock_rpc_calls_total[5m])) > 0.02
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "More than 2% of calls fail."}
      - alert: PaddockSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(paddock_rpc_duration_seconds_bucket{method=~".*/(Identify|FinishStep)"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "More than 1% of identity checks and step reports take over 250 ms."}
      - alert: PaddockShedding
        expr: sum by (cause) (rate(paddock_rpc_shed_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Calls are being refused because of overload."}
      - alert: PaddockAuditUnwritable
        expr: sum(increase(paddock_audit_write_failures_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Audit records cannot be stored."}
      - alert: PaddockFenceOpen
        expr: sum(increase(paddock_pods_unfenced_total[15m])) > 0
        for: 0m
        labels: {severity: critical}
        annotations: {summary: "A run was refused because its NetworkPolicy is not enforced."}
      - alert: PaddockSweepBehind
        expr: max(paddock_sweep_lag_seconds) > 120 or sum(rate(paddock_sweep_failures_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Lapsed runs and stranded issues are not being recovered."}
      - alert: PaddockRunsFailing
        expr: sum(increase(paddock_runs_ended_total{stop_reason=~"process_lost|launch_failed"}[15m])) > 5
        for: 0m
        labels: {severity: warning}
        annotations: {summary: "Runs are being lost, or cannot start."}
