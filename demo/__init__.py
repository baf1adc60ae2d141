"""The embedded models, and the traffic scene that they run on."""
