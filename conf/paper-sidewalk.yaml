# The published method: Tables 3 and 4, Algorithms 1 and 2. docs/paper.md lists what the paper leaves open.
env:
  id: vclight/Sidewalk-v0
record:
  bad: 26
  good: 0
  safe: 26
  frames: 3
  stride: 1
model:
  frame_size: 40
  window: 3
  depth: 7
  feedback: true
  slots: 128
  width: 40
  read_heads: 10
  write_heads: 10
  temperature: 1
  readout: classifier
  fear_discount: 0.8
  hope_discount: 0.985
  shift: 0
  jitter: false
  learning_rate: 1.0e-5
  batch_size: 10
  epochs: 150
reward:
  rule: gated
  threshold: 0.6
  alpha: 1
  scale_extrinsic: false
policy:
  frame_size: 40
  warm_start: false
ppo:
  episodes: 1000
  total_steps: 150000  # 1,000 episodes of the longest length, so only ppo.episodes ends the run.
  envs: 1
  rollout_steps: 400
  minibatch: 400
  epochs: 60
  learning_rate: 1.0e-5
  gamma: 0.99
  clip: 0.2
  gae_lambda: 0.95
  entropy: 0.01
  eval_episodes: 20
