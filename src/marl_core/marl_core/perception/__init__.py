"""From odometry to observations: sensors, fault injection, guard and link."""
