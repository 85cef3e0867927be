description: Facts to find and combine, by length (2k to 16k tokens) and depth.
generate: {name: long-context, seed: 730003}
blind: 0.3
pin: sha256:c065375c63efd20bf6842262e2f8369b222372b60784e36c9d6c2c5f763e7705
