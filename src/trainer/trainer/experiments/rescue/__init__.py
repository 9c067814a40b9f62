"""Huang and Liu's experiments on Rescue, with attention and with its uniform control."""
