"""Running a policy on recorded topics."""
