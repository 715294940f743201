# The SMANN's settings, scored by the trained agent: higher accuracy does not always give a better reward.
method: bayes
metric: {name: objective, goal: maximize}
parameters:
  model.learning_rate: {distribution: log_uniform_values, min: 0.0003, max: 0.005}
  model.temperature: {distribution: log_uniform_values, min: 0.03, max: 0.5}
  model.fear_discount: {distribution: uniform, min: 0.7, max: 0.95}
  model.width: {values: [16, 32, 64]}
  seed: {distribution: int_uniform, min: 0, max: 99}
command: ["${env}", "${interpreter}", -m, vclight.rl, ppo, "${args}"]
