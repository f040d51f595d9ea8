# Run "promtool test rules alerts_test.yml". Each alert fires for the sick server, and not for the well one.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'vstream_archive_damaged{job="vstream", instance="well"}', values: 0x60}
      - {series: 'vstream_archive_damaged{job="vstream", instance="sick"}', values: 0x20 1x40}
      - {series: 'vstream_archive_damage_total{job="vstream", instance="well"}', values: 0x60}
      - {series: 'vstream_archive_damage_total{job="vstream", instance="sick"}', values: 0x20 1x40}
      - {series: 'vstream_chain_height{job="vstream", instance="well"}', values: 1+10x60}
      - {series: 'vstream_chain_height{job="vstream", instance="sick"}', values: 1+10x20 201x40}
      - {series: 'vstream_ingest_lag_blocks{job="vstream", instance="well"}', values: 1x60}
      - {series: 'vstream_ingest_lag_blocks{job="vstream", instance="sick"}', values: 1+10x60}
      - {series: 'vstream_archive_missing_entries{job="vstream", instance="well"}', values: 5x60}
      - {series: 'vstream_archive_missing_entries{job="vstream", instance="sick"}', values: 0x20 9x40}
      - {series: 'vstream_trust_expiry_timestamp_seconds{job="vstream", instance="well"}', values: 1209600+60x60}
      - {series: 'vstream_trust_expiry_timestamp_seconds{job="vstream", instance="sick"}', values: 172800x60}
      - {series: 'up{job="vstream", instance="well"}', values: 1x60}
      - {series: 'up{job="vstream", instance="sick"}', values: 1x20 0x40}
      - {series: 'vstream_requests_total{job="vstream", instance="well", code="200"}', values: 0+100x60}
      - {series: 'vstream_requests_total{job="vstream", instance="well", code="429"}', values: 0+1x60}
      - {series: 'vstream_requests_total{job="vstream", instance="sick", code="200"}', values: 0+100x60}
      - {series: 'vstream_requests_total{job="vstream", instance="sick", code="429"}', values: 0+50x60}
    alert_rule_test:
      - alertname: VstreamDown
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: vstream, instance: sick, severity: critical}
            exp_annotations: {summary: The server does not answer.}
      - alertname: VstreamArchiveDamaged
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: vstream, instance: sick, severity: critical}
            exp_annotations: {summary: The server cannot repair its archive. Run "archive repair".}
      - alertname: VstreamDamageFound
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: vstream, instance: sick, severity: warning}
            exp_annotations: {summary: Damage was found in the archive. Check the disk.}
      - alertname: VstreamChainStalled
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: vstream, instance: sick, severity: critical}
            exp_annotations: {summary: No new header is verified. Check the nodes.}
      - alertname: VstreamIngestBehind
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: vstream, instance: sick, severity: critical}
            exp_annotations: {summary: The archive is behind the chain. The server's log says why.}
      - alertname: VstreamHistoryMissing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: vstream, instance: sick, severity: warning}
            exp_annotations: {summary: Blocks were missed. Add a source that still has them.}
      - alertname: VstreamTrustExpiring
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: vstream, instance: sick, severity: critical}
            exp_annotations: {summary: Without a new header the server needs a new trust root within two days.}
      - alertname: VstreamRequestsFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: vstream, instance: sick, severity: warning}
            exp_annotations: {summary: Over 5% of requests are refused or fail.}
