"""The gate: suites, goldens, comparison, diagnosis and reports."""
