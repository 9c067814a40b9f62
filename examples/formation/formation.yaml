# Five quadrotors hold an even ring around a moving beacon, among five pillars in 6 x 6 m.
format: 1
task: formation.py            # beside this file
episode_seconds: 30
control_rate_hz: 10
arena: 3.0
teams:
  - {name: uav, body: uav, role: agent, count: 5, speed: 1.0}
settings: {ring_radius: 0.9, beacon_speed: 0.25, obstacles: 5}

training:
  steps: 4000000
  episode_seconds: 10
  discount: 0.9               # a robot is back in place within a second or two
  own_reward_weight: 0.2      # the team's sum of own rewards, as a mean over five
  clearance: 0.05             # near misses count as touches
  leave_probability: 0.1      # so that it meets smaller rings too
