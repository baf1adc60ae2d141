"""Labelled data sets, accuracy metrics, and the result files that benchmarks accept. No PyTorch."""
