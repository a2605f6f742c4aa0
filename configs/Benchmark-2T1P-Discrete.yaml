# The four multi-agent settings on singles tennis. Where every agent learns there are no players, so those points
# run once, whatever selfplay_recent_prob is.
Benchmark-2T1P-Discrete:
  run: PPO
  env: tennis_2t1p
  stop: {timesteps_total: 1e6}
  config:
    iterations_per_reload: {grid_search: [1, 10]}
    num_learning_policies: {grid_search: [1, all]}
    selfplay_recent_prob: 0.8
    size_population: {grid_search: [1, 3]}
