# Three TurtleBot3 Burgers on ROS 2 Jazzy cover three landmarks. No hardware has been tried.
# On each: ros2 launch turtlebot3_bringup robot.launch.py namespace:=tb0
format: 1
arena: 1.5                   # a floor of 3 x 3 m around the origin, and the geofence
defaults:
  body: rover
  role: agent
  policy: spread
  radius: 0.13               # from the middle of the axle to the far corners
  speed: 0.22                # the Burger's top speed
  max_turn_rate: 2.84        # and its top turn rate
  max_acceleration: 1.0
  odom: odom                 # /tb0/odom, in the frame tb0/odom
  cmd_vel: cmd_vel
  stamped: true              # as enable_stamped_cmd_vel in its burger.yaml
robots:                      # x, y and yaw of the mark on which each one is switched on
  tb0: {origin: [-1.0, -1.0, 1.5708]}
  tb1: {origin: [0.0, -1.0, 1.5708]}
  tb2: {origin: [1.0, -1.0, 1.5708]}
goals:
  - {role: landmark, x: -0.8, y: 0.8}
  - {role: landmark, x: 0.0, y: 0.2}
  - {role: landmark, x: 0.8, y: 0.8}
