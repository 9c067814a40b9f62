"""From observations to commands: policy files, safety filter, drive adapter, `AgentPipeline`."""
