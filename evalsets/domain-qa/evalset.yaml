description: Questions on fictional company documents. Some have no answer in the material.
generate: {name: domain-qa, seed: 0}
blind: 0.3
chunk_budget: 1400
pin: sha256:b3a870f43d5bec5894856ad44313c80b0de044d4d170d0ae67af2e7dc61b583a
