"""RealMLP's whole step in float32 on a CPU, made of the core in `common/compiled`.

`model/` and `training/autograd.py` state the same maths in plain torch.

run         the Python side of a fit; steps is its kernel, which takes many steps a call
inference   the forward pass alone, for validation and prediction
embeddings  from a batch's rows to the first layer's input, and back; periodic has the waves
passes      the dense layers, made of products, activations and losses
layout      where everything lies in memory, and how the weights are cut into tasks
"""
