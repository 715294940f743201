"""MiniWorld's Sidewalk: reach the red box; a step into the street ends the episode with no signal."""
