"""Attention and its gradients, in the spellings that programs give them."""
