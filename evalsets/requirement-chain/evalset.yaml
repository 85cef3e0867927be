description: A rule, a later exception and a request. Decision and citations are graded.
generate: {name: requirement-chain, seed: 0}
blind: 0.3
pin: sha256:5da5e0b7960b0527722ec0aaa03109ab6962fe3351c80d83472866b5a17faea0
