"""The gate on several versions of torch and scikit-learn, through tox.

It needs only tox and the standard library, so a CI job installs torch only in the environments.
"""
