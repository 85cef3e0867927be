description: Facts to find and combine, by length (2k to 16k tokens) and depth.
generate: {name: long-context, seed: 0}
blind: 0.3
pin: sha256:badc6ff676a91254481ea1eb2ddd7c3beff11e68234300299efd174ee279a060
