"""Labelled photos on disk, and the training samples made from them."""
