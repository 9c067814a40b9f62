"""Pydantic models of the scenario keys: teams, faults, link, limits and training."""
