description: Constraints that must hold over several turns.
generate: {name: instructions, seed: 730003}
blind: 0.3
pin: sha256:571e5bd51b26a4053fb3742385164f7a31f148e7b4f92ef64ef5a01c66cc9d14
