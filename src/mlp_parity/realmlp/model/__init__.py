"""The torch modules, and the fused forms of their element-wise blocks."""
