"""HTTP: the only place that knows of routes, headers and statuses."""
