"""ESRGAN."""
