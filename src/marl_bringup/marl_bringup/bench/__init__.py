"""The measurements behind `marl bench`."""
