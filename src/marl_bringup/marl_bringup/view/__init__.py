"""Watching a fleet: one scene, drawn as a web page, as RViz markers or as a GIF."""
