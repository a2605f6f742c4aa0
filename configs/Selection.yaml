# What selection is worth when the starting values are guesses. See docs/schemes.md.
selection:
  run: ppo_pbt
  env: connect_four
  stop: {timesteps_total: 2e6}
  num_samples: 3
  config:
    selection: {grid_search: [true, false]}
    learning_rate_range: [1e-5, 1e-2]
    ent_coef_range: [0.001, 1]
    iterations_per_reload: 4
    learn_from_opponents: false
