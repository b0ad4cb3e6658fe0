"""The step tier: is a watched fit scikit-learn's algorithm?

Rounding grows only by feedback, so the feedback is cut. Each step is worked out anew from the
port's own weights and batch, and compared with the change that the port made. The gate asks this of
a user's case, and `diagnose` of its probes.
"""
