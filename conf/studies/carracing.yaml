# The default method against its baselines, and across action spaces.
config: carracing
seeds: [100, 101, 102, 103, 104]
baseline: Plain PPO
conditions:
  Default:
  Plain PPO: {reward.rule: none}
  With experience: {experience: true}
  Continuous driver, discrete learner: {record.env_kwargs.continuous: true}
  Discrete driver, continuous learner: {env.kwargs.continuous: true, record.env_kwargs.continuous: false}
  Plain PPO, continuous: {env.kwargs.continuous: true, reward.rule: none}
  Death penalty of 50: {reward.rule: none, env.death_penalty: 50}
  Gated: {reward.rule: gated}
  Constant: {reward.rule: constant}
  Parked: {reward.rule: none, policy.fixed: 0, ppo.total_steps: 11200}
