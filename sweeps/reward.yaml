# The weights of the default rule.
method: bayes
metric: {name: objective, goal: maximize}
parameters:
  reward.alpha: {distribution: log_uniform_values, min: 0.2, max: 5}
  reward.hope_weight: {distribution: uniform, min: 0, max: 6}
  ppo.entropy: {distribution: log_uniform_values, min: 0.003, max: 0.1}
  seed: {distribution: int_uniform, min: 0, max: 99}
command: ["${env}", "${interpreter}", -m, vclight.rl, ppo, "${args}"]
