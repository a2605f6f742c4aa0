# Which opponents to train against, on Connect Four at equal steps. See docs/schemes.md.
newest-only: &experiment
  run: PPO
  env: connect_four
  stop: {timesteps_total: 2e6}
  num_samples: 3
  config: {learn_from_opponents: false, selfplay_recent_prob: 1}
uniform-history:
  <<: *experiment
  config: {learn_from_opponents: false, selfplay_recent_prob: 0}
default-mix:
  <<: *experiment
  config: {learn_from_opponents: false}
pfsp:
  <<: *experiment
  config: {learn_from_opponents: false, selfplay_recent_prob: 0, curriculum: pfsp}
sampled-opponents:
  <<: *experiment
  config: {opponent_actions: sample}
mirror:
  <<: *experiment
  config: {policy_sharing: all}
league:
  <<: *experiment
  run: ppo_pbt
  config:
    {learn_from_opponents: false, size_population: 1, num_main_exploiters: 1, num_league_exploiters: 1, exploiter_generations: 4}
