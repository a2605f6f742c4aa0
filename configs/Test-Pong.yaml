# A quick check that two-player Atari works here; it is far too short to learn Pong. Needs the atari extra.
Test-Pong:
  run: PPO
  env: atari/pong
  stop: {training_iteration: 4}
  config:
    env_config: {max_cycles: 400}
    iterations_per_reload: 1
    num_learning_policies: {grid_search: [1, all]}
    selfplay_recent_prob: 0.8
    size_population: 2
    clip_rewards: true
    lambda: 0.95
    clip_param: 0.1
    train_batch_size: 256
    sgd_minibatch_size: 128
