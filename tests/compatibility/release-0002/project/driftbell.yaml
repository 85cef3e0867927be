endpoints:
  main:
    base_url: http://${FAKE_ADDRESS}/v1
    model: fake
    retries: 0
    price: {input: 10, cached_input: 1, output: 100}
    budget:
      daily_usd: ${DAILY_USD:-50}
    metadata: {region: eu}
  judge:
    base_url: http://${FAKE_ADDRESS}/v1
    model: judge
    price: {input: 1, output: 2}
monitors:
  steady:
    endpoint: main
    evalset: {cases: steady.jsonl, blind: 0.3, system: Be brief.}
    pin: sha256:59a9558a808222647ef7429316caaa42400f0ca5b92ca5b3ac1f1af74b4934ec
    schedule: every 6h
    params: {temperature: 0, max_tokens: 64}
    alerts: [ops]
  broken:
    endpoint: main
    evalset: numbers.csv
    pin: sha256:0126f46df23099dd9e78aa7ed46bcb5e44c665e58185f9e02a450cc1115c482b
  interrupted:
    endpoint: main
    evalset: numbers.csv
    alerts: [ops]
  mixed:
    endpoint: main
    evalset: {cases: mixed.yaml, prompt: "Please: {{input}}"}
    pin: sha256:f4f9d279e5af86bf98181c95ca3741db1f80008ccec8ef232ab159b5d2212980
    repeats: 2
    detect: {sensitivity: low}
    alerts: [ops]
alerts:
  ops: {url: "json://${FAKE_ADDRESS}/hook/ops"}
  flaky: {url: "json://${FAKE_ADDRESS}/hook/flaky"}
