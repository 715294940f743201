experience: false
env:
  id: vclight/CarRacing-v0
model:
  frame_size: 40
  layer_norm: true
  # The car's position in the frame and its speed predict the outcome, so shift is small and jitter is off.
  shift: 1
  jitter: false
  mirror: true
reward:
  cap_extrinsic: 1  # One tile a step is fast enough for a lap.
policy:
  frame_size: 40
  layer_norm: true
  past_actions: 3
  spread: 0.35
  greedy: true
ppo:
  total_steps: 150000
  rollout_steps: 32
  epochs: 3
  gamma: 0.97
  gae_lambda: 0.8
  critic: 2
  entropy: 0.01
  anneal: true
