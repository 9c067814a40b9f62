# The scenario of format_1.pt, a run with seed 7 that was stopped after its second batch.
format: 1
task: spread
episode_seconds: 2
teams:
  - {name: uav, body: uav, role: agent, count: 2}
  - {name: rover, body: rover, role: agent, count: 2}
link: {range: 5.0}
training: {steps: 5000, worlds: 8, minibatch: 256}
