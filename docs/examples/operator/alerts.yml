# Prometheus rules for stream servers that are scraped as the job "vstream".
groups:
  - name: vstream
    rules:
      - alert: VstreamDown
        expr: up{job="vstream"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: The server does not answer.}
      - alert: VstreamArchiveDamaged
        expr: vstream_archive_damaged > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: The server cannot repair its archive. Run "archive repair".}
      - alert: VstreamDamageFound
        expr: increase(vstream_archive_damage_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: Damage was found in the archive. Check the disk.}
      - alert: VstreamChainStalled
        expr: changes(vstream_chain_height[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No new header is verified. Check the nodes.}
      - alert: VstreamIngestBehind
        expr: vstream_ingest_lag_blocks > 20
        for: 5m
        labels: {severity: critical}
        annotations: {summary: The archive is behind the chain. The server's log says why.}
      - alert: VstreamHistoryMissing
        expr: delta(vstream_archive_missing_entries[1h]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Blocks were missed. Add a source that still has them.}
      - alert: VstreamTrustExpiring
        expr: vstream_trust_expiry_timestamp_seconds - time() < 2 * 86400
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Without a new header the server needs a new trust root within two days.}
      - alert: VstreamRequestsFailing
        expr: >-
          sum by (job, instance) (rate(vstream_requests_total{code=~"429|5..|ResourceExhausted|Unavailable|Internal"}[5m]))
          > 0.05 * sum by (job, instance) (rate(vstream_requests_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Over 5% of requests are refused or fail.}
