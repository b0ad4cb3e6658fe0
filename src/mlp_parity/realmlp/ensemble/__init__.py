"""Many small, varied RealMLPs, weighted on their held-out predictions.

estimators   the scikit-learn interface; fitting has the stages of its fit
mix          the recipes, their size for a table, and how many of them a default fit affords
pools        the members of one recipe, and their held-out predictions
weighting    from those predictions to weights; calibration corrects their weighted sum
"""
