"""Holding a run against its golden: the three tiers, the verdicts, and the gate's loop."""
