"""Robot motion: geometry, reduced-order models, contacts and the `fast` backend."""
