"""The built-in tasks' scripted teams, which read the true state and serve as baselines."""
