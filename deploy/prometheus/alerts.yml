groups:
  - name: cnnserve
    rules:
      - record: model_version_label:cnnserve_predictions:increase30m
        expr: sum by (model, version, label) (increase(cnnserve_predictions_total[30m]))

      # The share of predictions that would have to change class to match the card's baseline, 0 to 1.
      # Below 200 predictions, chance alone would move it.
      - record: model_version:cnnserve_class_drift:ratio
        expr: |
          sum by (model, version) (abs(
            model_version_label:cnnserve_predictions:increase30m
              / on (model, version) group_left ()
            (sum by (model, version) (model_version_label:cnnserve_predictions:increase30m) >= 200)
              - max by (model, version, label) (cnnserve_baseline_class_share)
          )) / 2

      - record: model_version:cnnserve_confidence_drop:ratio
        expr: |
          max by (model, version) (cnnserve_baseline_confidence)
            - sum by (model, version) (increase(cnnserve_confidence_sum[30m]))
            / (sum by (model, version) (increase(cnnserve_confidence_count[30m])) >= 200)

      - alert: CnnserveClassDrift
        expr: model_version:cnnserve_class_drift:ratio > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} answers with another mix of classes than it was validated on"

      - alert: CnnserveConfidenceDrift
        expr: model_version:cnnserve_confidence_drop:ratio > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is less sure than it was on validation data"

      # A detector marks a few in a hundred of ordinary inputs.
      - alert: CnnserveUnfamiliarInput
        expr: |
          sum by (model, version) (increase(cnnserve_unfamiliar_predictions_total[30m]))
            / (sum by (model, version) (increase(cnnserve_confidence_count[30m])) >= 200) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 20% of what {{ $labels.model }} is sent is unlike its training data: check the sensor or the caller"

      - alert: CnnserveDown
        expr: up{job=~".*cnnserve.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      # The second half is for errors that came before a server's first scrape, which show as no increase.
      - alert: CnnserveErrors
        expr: |
          sum by (model) (
            increase(cnnserve_requests_total{code=~"5.."}[5m]) > 0
              or (cnnserve_requests_total{code=~"5.."} unless cnnserve_requests_total{code=~"5.."} offset 5m)
          ) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} answers with server errors"

      - alert: CnnserveOverloaded
        expr: |
          sum by (model) (rate(cnnserve_requests_total{code="429"}[5m]))
            / sum by (model) (rate(cnnserve_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} refuses over 1% of requests: add CPUs or replicas"

      - alert: CnnserveSlow
        expr: histogram_quantile(0.99, sum by (model, le) (rate(cnnserve_request_duration_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} takes over 2.5 s at the 99th percentile"

      - alert: CnnserveModelLoadFailing
        expr: max by (model) (cnnserve_model_load_failing) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A file of {{ $labels.model }} cannot be loaded: /v1/models says why"

      - alert: CnnserveShadowDisagrees
        expr: |
          sum by (model, version) (increase(cnnserve_shadow_predictions_total{outcome=~"disagreed|failed"}[30m]))
            / (sum by (model, version) (increase(cnnserve_shadow_predictions_total{outcome!="skipped"}[30m])) >= 200) > 0.05
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Version {{ $labels.version }} of {{ $labels.model }} disagrees on over 5% of inputs"
