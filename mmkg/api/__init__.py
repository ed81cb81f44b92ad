"""The Python interface: `train` and `load`, and the model that they return."""
