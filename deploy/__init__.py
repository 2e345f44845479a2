"""Sources, backends, objects and outputs: everything that runs a model. No PyTorch."""
