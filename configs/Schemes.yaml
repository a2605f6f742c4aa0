# Which opponents to train against, on Connect Four at equal steps. docs/schemes.md has the results.
newest-only: &experiment
  run: PPO
  env: connect_four
  stop: {timesteps_total: 2e6}
  num_samples: 3
  config: {selfplay_recent_prob: 1}
uniform-history:
  <<: *experiment
  config: {selfplay_recent_prob: 0}
default-mix:
  <<: *experiment
  config: {}
pfsp:
  <<: *experiment
  config: {selfplay_recent_prob: 0, curriculum: pfsp}
sampled-opponents:
  <<: *experiment
  config: {opponent_actions: sample}
mirror:
  <<: *experiment
  config: {policy_sharing: all}
league:
  <<: *experiment
  run: ppo_pbt
  config: {size_population: 1, num_main_exploiters: 1, num_league_exploiters: 1, exploiter_generations: 4}
