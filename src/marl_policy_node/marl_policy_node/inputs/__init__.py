"""The node's subscriptions, and their conversion to pipeline inputs."""
