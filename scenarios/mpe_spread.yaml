# mpe2's simple_spread with 3 agents, continuous actions and local_ratio 0.5.
# On the fast backend it matches mpe2 step for step.
format: 1
task: spread
episode_seconds: 2.5
control_rate_hz: 10
fast_rate_hz: 10              # mpe2 takes one Euler step a tick
arena: 1.0
start_overlap: true
teams:
  - {name: agent, body: puck, role: agent, count: 3, speed: 2.0}
settings: {landmark_spacing: 0.0, distance_weight: 0.5, collision_weight: 0.5}

training:
  steps: 24000000
  worlds: 256
  discount: 0.9
  last_noise: 0.05
  dynamics_factor: 1.0
  own_reward_weight: 0.3333   # the team's sum of own rewards, as a mean over three
  neighbour_velocity: false   # mpe2's observation does not hold it
