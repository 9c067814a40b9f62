# Quadrotors chase faster rovers among pillars, in a 6 x 6 m arena with a soft boundary.
# A catch is a pursuer and an evader within 0.3 m in the plane, and counts each tick.
format: 1
task: tag
episode_seconds: 30
control_rate_hz: 10
arena: 3.0
teams:
  - {name: evader, body: rover, role: evader, count: [1, 3], speed: 1.3}
  - {name: pursuer, body: uav, role: pursuer, count: [3, 5], speed: 1.0}
settings: {obstacles: [2, 4], obstacle_radius: 0.4, reach: 0.3, collision_weight: 0.3}

training:
  steps: 20000000
  worlds: 256
  episode_seconds: 19.2
  own_reward_weight: 0.75
  discount: 0.98
  trace_decay: 0.88
  learning_rate: 0.001
  imitation_steps: 400000
  epochs: 2
  minibatch: 1024
  buffer_steps: 16384
  entropy_weight: 0.004
  self_play: {turn_steps: 200000, snapshot_steps: 400000, swap_steps: 8000, scripted_probability: 0.6}
