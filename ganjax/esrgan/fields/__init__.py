"""Super-resolution of scientific fields, such as winds and rain."""
