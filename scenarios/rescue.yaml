# Two rovers carry food, one quadrotor medicine and one information, in a walled 6 x 6 m arena.
# An injured victim needs food and medicine at once; a lost one needs food and information.
format: 1
task: rescue
episode_seconds: 60
control_rate_hz: 10
arena: 3.0
teams:
  - {name: food, body: rover, role: food, count: 2, speed: 0.5}
  - {name: medicine, body: uav, role: medicine, count: 1, speed: 1.0}
  - {name: information, body: uav, role: information, count: 1, speed: 1.0}
settings: {injured: 1, lost: 1, reach: 0.3, distance_weight: 0.1, awkward_weight: 5.0, step_cost: 0.0}

training:
  steps: 6000000
  worlds: 64
  episode_seconds: 15
  arena_factor: [0.5, 1.0]    # small worlds make rescues and near misses common
  speed_factor: [0.75, 1.25]
  clearance: 0.05
  own_reward_weight: 0.5
  discount: 0.97
  fault_probability: 0.15
