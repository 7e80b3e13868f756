"""Configuration, file readers, Delta tables, Spark, and the steps from files to incidents."""
