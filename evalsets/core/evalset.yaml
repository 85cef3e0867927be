description: A cheap mix of every set but code and the longer contexts.
generate: {name: core, seed: 0}
blind: 0.3
chunk_budget: 1400
pin: sha256:3cbe9572fbfd9da9d1fa77cd3c50e723dc10f2148548e58f3d276dbf0e92abd6
