# Minimizes deaths. Few environments and short rollouts reduce the random steps before the first update.
env:
  id: vclight/Sidewalk-v0
policy:
  imitate: true
ppo:
  total_steps: 12000
  envs: 8
  rollout_steps: 8
  minibatch: 64
  epochs: 1
  learning_rate: 5.0e-4
  entropy: 0
