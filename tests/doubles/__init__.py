"""Stand-ins for a GPU and its libraries, so that our code above them runs unchanged with no GPU."""
