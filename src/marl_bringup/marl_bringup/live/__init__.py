"""Commands to a fleet that is running."""
