"""The batched environment, its controllers and its episode metrics."""
