description: Whether to call a tool, which one, and with what arguments.
generate: {name: tool-calls, seed: 0}
blind: 0.3
pin: sha256:881daf1222987847fe167e59ac7fc117d93ce01aa7b0fc24ffb32ef2ac915502
