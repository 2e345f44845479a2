"""Scoring predictions against masks."""
