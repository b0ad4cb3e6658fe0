"""scikit-learn's rules as tests on a watched fit. A new rule is one `Rule` in one of these."""

from mlp_parity.harness.judging.steps.rules import batches, ending, network, optimiser

RULES = {rule.id: rule for part in (optimiser, network, batches, ending) for rule in part.RULES}
