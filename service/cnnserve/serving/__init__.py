"""Models in service: admission, batching, versions and metrics. Nothing here knows of HTTP or of sockets."""
