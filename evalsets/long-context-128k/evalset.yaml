description: Facts to find and combine, by length (2k to 128k tokens) and depth. Costly.
generate: {name: long-context-128k, seed: 0}
blind: 0.3
pin: sha256:fc32c7df229e33508687556aa424d71654446dfead5018d2f630d3f8b87e88ab
