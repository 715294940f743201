# Table 2 of the paper, and controls.
config: paper-carracing
seeds: [100, 101, 102, 103, 104]
baseline: Base PPO
conditions:
  Base PPO: {reward.rule: none}
  Stimuli: {reward.rule: ungated, model.siamese: false, model.grey: true, model.frame_size: 40, record.good: 0}
  Positive, threshold 0.20: {reward.threshold: 0.2, record.bad: 0}
  Positive, threshold 0.60: {reward.threshold: 0.6, record.bad: 0}
  Positive, threshold 0.90: {reward.threshold: 0.9, record.bad: 0}
  Negative, threshold 0.20: {reward.threshold: 0.2, record.good: 0}
  Negative, threshold 0.60: {reward.threshold: 0.6, record.good: 0}
  Negative, threshold 0.90: {reward.threshold: 0.9, record.good: 0}
  Positive and negative, threshold 0.20: {reward.threshold: 0.2}
  Positive and negative, threshold 0.60: {reward.threshold: 0.6}
  Positive and negative, threshold 0.90: {reward.threshold: 0.9}
  Constant +0.01: {reward.rule: constant, reward.constant: 0.01}
  Constant -0.01: {reward.rule: constant, reward.constant: -0.01}
  Shuffled labels: {model.shuffle_values: true}
  Random policy: {reward.rule: none, policy.fixed: random}
  Standing still: {reward.rule: none, policy.fixed: 0}
  vclight's default: {config: carracing}
