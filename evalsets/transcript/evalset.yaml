description: Misheard names to restore, harmless requests, and links not to invent.
generate: {name: transcript, seed: 730005}
blind: 0.3
pin: sha256:2ed86d7f3e4b732a6dff32043afcc1d8683a387c53a44d8b989b846fc5b063ed
