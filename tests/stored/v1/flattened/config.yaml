version: 1
seed: 0
device: auto
allow:
demos:
smann:
unlike_footage: false
experience: true
env:
  id: tests.envs.image_envs:MovingBar-v0
  kwargs:
    layout: float_gray
    integer_actions: true
  success:
  watch: auto
  image:
  seconds_per_step:
  death_penalty: 0.0
  workers: 1
record:
  good: 26
  bad: 26
  safe: 0
  frames:
  stride: 1
  env_kwargs: {}
model:
  frame_size: 32
  grey: false
  window: 3
  siamese: true
  layer_norm: false
  encoder:
  encoder_args: {}
  pretrained:
  depth: 4
  feedback: false
  width: 32
  slots: 512
  read_heads: 1
  write_heads: 128
  temperature: 0.1
  readout: memory
  fear_discount:
  hope_discount:
  shift: 3
  jitter: true
  mirror: false
  shuffle_values: false
  learning_rate: 0.002
  batch_size: 128
  steps: 400
  epochs:
reward:
  rule: none
  rule_args: {}
  alpha: 1.0
  fear_weight: 1.0
  hope_weight:
  threshold: 0.6
  constant: 0.01
  extrinsic: true
  cap_extrinsic:
  scale_extrinsic: true
policy:
  frame_size:
  layer_norm:
  warm_start: true
  network: tests.envs.image_envs:SmallNetwork
  network_args: {}
  fixed:
  past_actions: 0
  spread: 0.6
  imitate: false
  greedy: false
ppo:
  total_steps: 128
  episodes:
  envs: 2
  rollout_steps: 16
  epochs:
  minibatch: 32
  learning_rate: 0.05
  anneal: false
  gamma: 0.99
  gae_lambda: 0.9
  clip: 0.2
  entropy: 0.03
  critic: 0.5
  max_grad_norm: 0.5
  eval_episodes: 0
wandb:
  mode: auto
  project:
  entity:
  group:
  footage: false
