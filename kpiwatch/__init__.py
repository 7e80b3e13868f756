"""The command line. Every run that it starts is a Dagster run."""
