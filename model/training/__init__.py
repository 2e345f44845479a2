"""Recipes, the objective and the training loop."""
