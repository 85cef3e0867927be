description: Constraints that must hold over several turns.
generate: {name: instructions, seed: 0}
blind: 0.3
pin: sha256:25e3429cba419a88a94383c7a709541e2a35240a4b49dfd4d64fe3ac2294711f
