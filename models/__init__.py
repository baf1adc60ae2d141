"""Plain PyTorch references in the authors' key layouts, and the reading of their checkpoints."""
