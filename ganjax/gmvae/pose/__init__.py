"""From pose tracks to behaviour clusters."""
