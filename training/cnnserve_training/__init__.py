"""Train, export, import and evaluate models. The service never imports this package."""
