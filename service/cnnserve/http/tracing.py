"""OpenTelemetry traces. Without an endpoint none of this is imported or run."""

from starlette.types import ASGIApp

from cnnserve.errors import UsageError


def traced(app: ASGIApp, endpoint: str) -> ASGIApp:
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise UsageError("traces need an extra: pip install 'cnnserve[tracing]'") from error
    provider = TracerProvider(resource=Resource.create({"service.name": "cnnserve"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
    probes = "/health/(live|ready)$,/metrics$"
    return OpenTelemetryMiddleware(app, probes, tracer_provider=provider, exclude_spans=["receive", "send"])
