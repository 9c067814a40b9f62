# One puck and one landmark: the smallest Spread, which PPO learns in a few thousand steps.
format: 1
task: spread
episode_seconds: 2.5
arena: 1.0
teams:
  - {name: agent, body: puck, role: agent, count: 1}
