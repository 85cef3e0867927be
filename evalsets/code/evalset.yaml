description: Small Python functions, run against tests in a sandbox.
generate: {name: code, seed: 0}
blind: 0.3
pin: sha256:b90d94014b784b260f10147b658f566868819c047489e63448d2924e75633933
