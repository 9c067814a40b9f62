# The scenario of sweep_0.2.0, from `marl sweep stored.yaml --seeds 1 --episodes 2`.
format: 1
task: spread
episode_seconds: 1
teams:
  - {name: rover, body: rover, role: agent, count: 2}
faults: [{robot: rover0, kind: noise, start: 0.5}]
training:
  arch: mlp
  steps: 100
  worlds: 4
  first_noise: 0.2
  schedule: [{step: 50, link: {loss: 0.1}}]
