"""scikit-learn's rules, in NumPy alone. Every engine follows these and holds no rule of its own.

One `RandomState` feeds a fit, in this order: each layer's weights and then its biases, the
validation split, and one shuffle an epoch.
"""
