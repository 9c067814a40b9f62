# Two quadrotors and two rovers cover one landmark each. The arena has 4 m² a robot.
format: 1
task: spread
episode_seconds: 20
control_rate_hz: 10
teams:
  - {name: uav, body: uav, role: agent, count: 2, speed: 1.0}
  - {name: rover, body: rover, role: agent, count: 2, speed: 0.5}
link: {range: 5.0}

training:
  episode_seconds: 5          # nearly all that there is to learn happens early
  robots: [2, 8]
  arena_factor: [0.6, 1.2]    # crowded worlds make near misses common
  speed_factor: [0.75, 1.25]
  leave_probability: 0.02
  clearance: 0.08
  own_reward_weight: 6.0
