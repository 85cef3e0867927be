description: Facts to find and combine, by length (2k to 128k tokens) and depth. Costly.
generate: {name: long-context-128k, seed: 730009}
blind: 0.3
pin: sha256:65cbf7eb795607ccc780ab84ed1f93e95086fa057954b64269820b767d146c6e
