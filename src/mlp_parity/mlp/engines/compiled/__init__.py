"""The engine that takes many steps a call, in code compiled by Numba.

engine     the Python side: calls the kernels in pieces short enough for Ctrl-C
workspace  where everything lies in memory
steps      the forward and backward passes, and the loop over batches
inputs, products, activations, losses, updates: the arithmetic
matrix, tiles, team: views of memory, vector instructions, and threads
"""

from mlp_parity.mlp.engines.compiled.engine import CompiledEngine

__all__ = ["CompiledEngine"]
