"""The four networks, and the layers that they are made of."""
