# The Spread of Dailey's thesis, on MPE's pucks, with ML-Agents' networks and default settings.
format: 1
task: spread
episode_seconds: 50           # 500 decisions
control_rate_hz: 10
fast_rate_hz: 50              # five physics steps a decision
arena: 1.0
start_overlap: true
teams:
  - {name: agent, body: puck, role: agent, count: [2, 5], speed: 2.0}
settings: {landmark_spacing: 0.0, distance_weight: 1.0, collision_weight: 1.0, count_each_touch: false}

training:
  attention: thesis
  steps: 2000000
  worlds: 46                  # 64 ticks of them fill the buffer
  dynamics_factor: 1.0
  neighbour_velocity: false
  discount: 0.99
  trace_decay: 0.95
  learning_rate: 0.0003
  epochs: 3
  minibatch: 1024
  buffer_steps: 10240
