description: Misheard names to restore, harmless requests, and links not to invent.
generate: {name: transcript, seed: 730005}
blind: 0.3
pin: sha256:78a98b38015484acbad0912e69167272d98eaafd3f2092e5c975bfe64209aa6c
