"""What `marl reproduce` runs. Each experiment keeps its finished jobs, and so resumes."""
