"""The node's publishers: commands, status and attention."""
