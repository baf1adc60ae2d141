"""Targets, losses and the training loop for detectors and trackers."""
