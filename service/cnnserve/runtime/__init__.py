"""Loading, running and batching models. Nothing here knows of HTTP."""
