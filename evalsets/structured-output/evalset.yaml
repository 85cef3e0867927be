description: JSON that fits a schema and holds the right values, and well-formed CSV.
generate: {name: structured-output, seed: 0}
blind: 0.3
pin: sha256:1b00c8ceccbc26a396a4e669f7d0e3c10800c87b0b192e4e7f4b7e3e1c2fbc88
