"""The engine that takes many steps a call, in code compiled by Numba.

engine     the Python side, which calls the kernel in pieces short enough for Ctrl-C
steps      that kernel: the loop over batches
passes     backpropagation, made of inputs, products, activations and losses
updates    the penalty, Adam and SGD
workspace  where everything lies in memory
"""

from mlp_parity.mlp.engines.compiled.engine import CompiledEngine

__all__ = ["CompiledEngine"]
