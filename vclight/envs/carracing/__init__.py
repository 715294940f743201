"""Box2D's CarRacing with a view cone, where a wheel off the road ends the episode with no signal."""
