# Spread, with carts from their own URDF, and quadrotors that are weaker than the shipped ones.
format: 1
task: spread
teams:
  - name: cart
    body: rover
    role: agent
    count: 2
    urdf: cart.urdf
    radius: 0.19
    speed: 0.4
    drive: {acceleration: 1.0, turn_acceleration: 8.0, turn_rate: 2.0}
  - name: uav
    body: uav
    role: agent
    count: 2
    drive: {acceleration: 2.0, thrust_to_weight: 1.8, motor_lag: 0.04}
