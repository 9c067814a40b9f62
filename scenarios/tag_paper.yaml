# The Tag of Dailey's thesis, on MPE's pucks, with ML-Agents' networks and default settings.
format: 1
task: tag
episode_seconds: 50           # 500 decisions
control_rate_hz: 10
fast_rate_hz: 50              # five physics steps a decision
arena: 1.0
teams:                        # the speeds are MPE's thrusts of 4 and 3 against its drag
  - {name: evader, body: puck, role: evader, count: [1, 3], radius: 0.05, speed: 1.6, speed_cap: 1.3}
  - {name: pursuer, body: puck, role: pursuer, count: [3, 5], radius: 0.075, speed: 1.2, speed_cap: 1.0}
settings: {obstacles: [2, 4], obstacle_radius: 0.2, catch: onset}

training:
  attention: thesis
  steps: 2000000
  worlds: 80                  # 64 ticks of their evaders fill the buffer
  dynamics_factor: 1.0
  discount: 0.99
  trace_decay: 0.95
  learning_rate: 0.0003
  epochs: 3
  minibatch: 1024
  buffer_steps: 10240
