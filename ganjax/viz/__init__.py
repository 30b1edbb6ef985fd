"""Pictures and plots, as arrays and files."""
