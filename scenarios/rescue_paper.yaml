# The set-up of Huang and Liu's IAAC paper: four pucks and two victims in a walled 2 x 2 m arena.
format: 1
task: rescue
episode_seconds: 10           # 100 steps
control_rate_hz: 10
fast_rate_hz: 10              # one Euler step a tick, as in MPE
arena: 1.0
guard: false                  # the paper measures what the policy does with zeros
teams:                        # a speed of 2 is MPE's thrust of 5 against its drag
  - {name: food, body: puck, role: food, count: 2, radius: 0.05, mass: 1.0, speed_cap: 1.0}
  - {name: medicine, body: puck, role: medicine, count: 1, radius: 0.05, mass: 0.5, speed_cap: 1.5}
  - {name: information, body: puck, role: information, count: 1, radius: 0.05, mass: 0.5, speed_cap: 1.5}
settings: {injured: 1, lost: 1, reach: 0.15}

training:
  algo: iaac
  iaac:
    arch: separate
    discount: 0.99
    replay_steps: 4000000     # a million steps of the team
  steps: 10000000             # 25,000 episodes
  worlds: 100
  dynamics_factor: 1.0
