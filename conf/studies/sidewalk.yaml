# The default method against its baselines and ablations.
config: sidewalk
seeds: [100, 101, 102, 103, 104]
baseline: Plain PPO
conditions:
  Default:
  Plain PPO: {reward.rule: none}
  Gated: {reward.rule: gated}
  Constant: {reward.rule: constant}
  Warm start alone: {reward.alpha: 0, experience: false}
  Reward alone: {policy.warm_start: false}
  Linear head: {model.readout: linear}
