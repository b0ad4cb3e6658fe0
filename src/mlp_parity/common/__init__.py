"""What the twin and RealMLP share."""
