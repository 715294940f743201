# Table 1 of the paper, and controls.
config: paper-sidewalk
seeds: [100, 101, 102, 103, 104]
baseline: Base PPO
conditions:
  Base PPO: {reward.rule: none}
  Stimuli: {reward.rule: ungated, model.siamese: false, model.grey: true, model.frame_size: 40}
  Intrinsic only, threshold 0.25: {reward.threshold: 0.25, reward.extrinsic: false}
  Intrinsic only, threshold 0.60: {reward.threshold: 0.6, reward.extrinsic: false}
  Intrinsic only, threshold 0.95: {reward.threshold: 0.95, reward.extrinsic: false}
  Composite, threshold 0.25: {reward.threshold: 0.25}
  Composite, threshold 0.60: {reward.threshold: 0.6}
  Composite, threshold 0.95: {reward.threshold: 0.95}
  Constant +0.01: {reward.rule: constant, reward.constant: 0.01}
  Constant -0.01: {reward.rule: constant, reward.constant: -0.01}
  Shuffled labels: {model.shuffle_values: true}
  Random policy: {reward.rule: none, policy.fixed: random}
  Standing still: {reward.rule: none, policy.fixed: 0}
  vclight's default: {config: sidewalk}
