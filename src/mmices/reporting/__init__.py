"""Stage 8: tables, figures and the report, made from stored scores alone."""
