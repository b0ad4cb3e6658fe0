"""The element-wise passes of a step, in float32 and in forms that the compiler vectorises.

`model/layers.py` and `training/optimizer.py` state the same maths in plain torch.
"""
