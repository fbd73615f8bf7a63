# promtool test rules alerts_test.yml. Each alert must fire for the model "bad" and stay quiet for "good".
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="cnnserve",instance="good"}', values: 1x60}
      - {series: 'up{job="cnnserve",instance="bad"}', values: 0x60}
      - {series: 'cnnserve_model_load_failing{model="good"}', values: 0x60}
      - {series: 'cnnserve_model_load_failing{model="bad"}', values: 1x60}
      - {series: 'cnnserve_requests_total{model="good",code="200"}', values: 0+1000x60}
      - {series: 'cnnserve_requests_total{model="good",code="422"}', values: 0+500x60}
      - {series: 'cnnserve_requests_total{model="good",code="429"}', values: 0+1x60}
      - {series: 'cnnserve_requests_total{model="bad",code="200"}', values: 0+1000x60}
      - {series: 'cnnserve_requests_total{model="bad",code="429"}', values: 0+100x60}
      - {series: 'cnnserve_requests_total{model="bad",code="500"}', values: 0+1x60}
      - {series: 'cnnserve_request_duration_seconds_bucket{model="good",le="1.0"}', values: 0+100x60}
      - {series: 'cnnserve_request_duration_seconds_bucket{model="good",le="+Inf"}', values: 0+100x60}
      - {series: 'cnnserve_request_duration_seconds_bucket{model="bad",le="5.0"}', values: 0+50x60}
      - {series: 'cnnserve_request_duration_seconds_bucket{model="bad",le="+Inf"}', values: 0+100x60}
      - {series: 'cnnserve_baseline_class_share{model="good",version="1",label="a"}', values: 0.5x60}
      - {series: 'cnnserve_baseline_class_share{model="good",version="1",label="b"}', values: 0.5x60}
      - {series: 'cnnserve_baseline_class_share{model="bad",version="1",label="a"}', values: 0.5x60}
      - {series: 'cnnserve_baseline_class_share{model="bad",version="1",label="b"}', values: 0.5x60}
      - {series: 'cnnserve_baseline_class_share{model="quiet",version="1",label="a"}', values: 0.1x60}
      - {series: 'cnnserve_predictions_total{model="good",version="1",label="a"}', values: 0+55x60}
      - {series: 'cnnserve_predictions_total{model="good",version="1",label="b"}', values: 0+45x60}
      - {series: 'cnnserve_predictions_total{model="bad",version="1",label="a"}', values: 0+90x60}
      - {series: 'cnnserve_predictions_total{model="bad",version="1",label="b"}', values: 0+10x60}
      - {series: 'cnnserve_predictions_total{model="quiet",version="1",label="a"}', values: 0+1x60}
      - {series: 'cnnserve_baseline_confidence{model="good",version="1"}', values: 0.95x60}
      - {series: 'cnnserve_baseline_confidence{model="bad",version="1"}', values: 0.95x60}
      - {series: 'cnnserve_confidence_count{model="good",version="1"}', values: 0+100x60}
      - {series: 'cnnserve_confidence_sum{model="good",version="1"}', values: 0+92x60}
      - {series: 'cnnserve_confidence_count{model="bad",version="1"}', values: 0+100x60}
      - {series: 'cnnserve_confidence_sum{model="bad",version="1"}', values: 0+70x60}
      - {series: 'cnnserve_unfamiliar_predictions_total{model="good",version="1"}', values: 0+5x60}
      - {series: 'cnnserve_unfamiliar_predictions_total{model="bad",version="1"}', values: 0+30x60}
      - {series: 'cnnserve_unfamiliar_predictions_total{model="quiet",version="1"}', values: 0+1x60}
      - {series: 'cnnserve_confidence_count{model="quiet",version="1"}', values: 0+1x60}
      - {series: 'cnnserve_shadow_predictions_total{model="good",version="2",outcome="agreed"}', values: 0+99x60}
      - {series: 'cnnserve_shadow_predictions_total{model="good",version="2",outcome="disagreed"}', values: 0+1x60}
      - {series: 'cnnserve_shadow_predictions_total{model="bad",version="2",outcome="agreed"}', values: 0+80x60}
      - {series: 'cnnserve_shadow_predictions_total{model="bad",version="2",outcome="disagreed"}', values: 0+20x60}
    promql_expr_test:
      - expr: count by (alertname, model, instance) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="CnnserveDown",instance="bad"}', value: 1}
          - {labels: '{alertname="CnnserveClassDrift",model="bad"}', value: 1}
          - {labels: '{alertname="CnnserveConfidenceDrift",model="bad"}', value: 1}
          - {labels: '{alertname="CnnserveUnfamiliarInput",model="bad"}', value: 1}
          - {labels: '{alertname="CnnserveErrors",model="bad"}', value: 1}
          - {labels: '{alertname="CnnserveOverloaded",model="bad"}', value: 1}
          - {labels: '{alertname="CnnserveSlow",model="bad"}', value: 1}
          - {labels: '{alertname="CnnserveModelLoadFailing",model="bad"}', value: 1}
          - {labels: '{alertname="CnnserveShadowDisagrees",model="bad"}', value: 1}

  # One burst of errors, whether or not its series was there before it.
  - interval: 1m
    input_series:
      - {series: 'cnnserve_requests_total{model="good",code="500"}', values: _x9 0x20}
      - {series: 'cnnserve_requests_total{model="from zero",code="500"}', values: 0x9 7x20}
      - {series: 'cnnserve_requests_total{model="new",code="500"}', values: _x10 7x20}
    promql_expr_test:
      - expr: count by (model) (ALERTS{alertname="CnnserveErrors",alertstate="firing"})
        eval_time: 13m
        exp_samples:
          - {labels: '{model="from zero"}', value: 1}
          - {labels: '{model="new"}', value: 1}
      - expr: ALERTS{alertname="CnnserveErrors"}
        eval_time: 20m
        exp_samples: []
