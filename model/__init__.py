"""Networks, losses, data, training and evaluation, in PyTorch."""
