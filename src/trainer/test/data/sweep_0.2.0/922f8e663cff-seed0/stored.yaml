{
 "format": 1,
 "task": "spread",
 "episode_seconds": 1.0,
 "control_rate_hz": 10.0,
 "teams": [
  {
   "name": "rover",
   "body": "rover",
   "role": "agent",
   "count": [
    2,
    2
   ],
   "speed": 0.5,
   "mass": 2.0,
   "radius": 0.15,
   "altitude": 1.0,
   "drag": 2.876820724517809,
   "speed_cap": null,
   "urdf": null,
   "drive": {
    "acceleration": null,
    "turn_acceleration": null,
    "turn_rate": null,
    "traction": null,
    "wheels": null,
    "thrust_to_weight": null,
    "motor_lag": null,
    "arm": null
   },
   "reduced": null
  }
 ],
 "arena": null,
 "start_overlap": false,
 "fast_rate_hz": 40.0,
 "link": {
  "range": null,
  "delay": 0.0,
  "loss": 0.0,
  "burst": 0.0
 },
 "faults": [
  {
   "robot": "rover0",
   "kind": "noise",
   "start": 0.5,
   "end": null,
   "size": null
  }
 ],
 "guard": true,
 "safety": false,
 "limits": {
  "max_speed": null,
  "max_acceleration": 2.5,
  "max_turn_rate": 3.0,
  "margin": 0.05,
  "reaction": 0.3,
  "geofence": null
 },
 "settings": {
  "landmark_spacing": 0.4,
  "distance_weight": 0.5,
  "collision_weight": 0.5,
  "count_each_touch": true
 },
 "training": {
  "algo": "poca",
  "arch": "mlp",
  "attention": "structured",
  "iaac": {
   "arch": "attention",
   "critic": "attention",
   "discount": null,
   "learning_rate": 0.001,
   "temperature": 0.01,
   "target_rate": 0.01,
   "weight_decay": 0.0,
   "minibatch": 1024,
   "steps_per_update": 1200,
   "replay_steps": 1000000,
   "precision": "auto"
  },
  "self_play": {
   "turn_steps": 100000,
   "snapshot_steps": 20000,
   "snapshots": 10,
   "swap_steps": 2000,
   "latest_probability": 0.5,
   "scripted_probability": 0.0,
   "milestones": 4,
   "crossplay_episodes": 32
  },
  "schedule": [
   {
    "step": 50,
    "settings": {},
    "link": {
     "loss": 0.1
    },
    "arena": null
   }
  ],
  "steps": 100,
  "worlds": 4,
  "episode_seconds": null,
  "robots": null,
  "arena_factor": [
   1.0,
   1.0
  ],
  "speed_factor": [
   1.0,
   1.0
  ],
  "dynamics_factor": [
   0.85,
   1.15
  ],
  "leave_probability": 0.0,
  "fault_probability": 0.0,
  "fault_kinds": [
   "zero",
   "broken",
   "silence",
   "freeze",
   "noise",
   "bias",
   "motor",
   "remove"
  ],
  "clearance": 0.0,
  "own_reward_weight": 1.0,
  "neighbour_velocity": true,
  "discount": 0.95,
  "trace_decay": 0.7,
  "learning_rate": 0.003,
  "epochs": 1,
  "minibatch": 2048,
  "buffer_steps": null,
  "imitation_steps": 0,
  "entropy_weight": 0.005,
  "first_noise": 0.2,
  "last_noise": 0.1
 }
}