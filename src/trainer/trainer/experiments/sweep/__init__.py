"""`marl sweep`: a user's own grid of settings and seeds."""
