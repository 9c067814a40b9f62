"""What the simulator's node and the robots' nodes agree on. It imports no ROS."""
