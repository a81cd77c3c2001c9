"""Pages and tables for people. Nothing here computes a metric."""
