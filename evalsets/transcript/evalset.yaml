description: Misheard names to restore, harmless requests, and links not to invent.
generate: {name: transcript, seed: 0}
blind: 0.3
pin: sha256:ec0af068832782952e6e1a4472f3052e4fb9f8958f1041d5386a6493e4f9f3f7
