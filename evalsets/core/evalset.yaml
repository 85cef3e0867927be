description: A cheap mix of every set but code and the longer contexts.
generate: {name: core, seed: 0}
blind: 0.3
chunk_budget: 1400
pin: sha256:ac5d2b5877a81d9f91f8089aea014729291e0e3954f845da0f721e33f76a16c6
