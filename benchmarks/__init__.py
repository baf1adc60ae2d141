"""Speed and accuracy: ours, and the peers'. Only the peers need PyTorch."""
