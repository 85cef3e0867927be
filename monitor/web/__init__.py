"""The dashboard, the API and the metrics: thin views over the same queries as the CLI."""
