# As few deaths as possible, on both Sidewalks.
config: single-life
seeds: [100, 101, 102, 103, 104, 105, 106, 107, 108, 109]
settings:
  ppo.eval_episodes: 0
conditions:
  Built in:
  Stock: {env.id: MiniWorld-Sidewalk-v0}
