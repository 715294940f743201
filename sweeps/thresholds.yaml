# The paper's thresholds, with and without the environment's reward.
method: grid
metric: {name: objective, goal: maximize}
parameters:
  reward.threshold: {values: [0.25, 0.6, 0.95]}
  reward.extrinsic: {values: [true, false]}
  seed: {values: [0, 1, 2]}
command: ["${env}", "${interpreter}", -m, vclight.rl, ppo, --config=paper-sidewalk, "${args}"]
