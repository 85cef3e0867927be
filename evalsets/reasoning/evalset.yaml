description: Arithmetic and logic, from 2 to 64 dependent steps.
generate: {name: reasoning, seed: 0}
blind: 0.3
pin: sha256:fb94a1ed7e062a2274e77b17affee168365289cd0f8d2e64c12cad269c12d259
