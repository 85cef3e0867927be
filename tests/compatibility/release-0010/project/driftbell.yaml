# Stored hashes hold the endpoints' address, so it is fixed, and the fake server is their proxy.
endpoints:
  open:
    base_url: http://model.invalid/v1
    model: open
    retries: 0
    price: {input: 10, output: 100}
    probe: {every: 10m}
  closed:
    base_url: http://model.invalid/v1
    model: closed
    retries: 0
    probe: {every: 10m}
  bot:
    api: http
    url: http://model.invalid/ask
    body: {question: "{{input}}"}
    reply: {text: answer, model: release}
monitors:
  steady:
    endpoint: open
    evalset: numbers.csv
    pin: sha256:0126f46df23099dd9e78aa7ed46bcb5e44c665e58185f9e02a450cc1115c482b
    params: {temperature: 0}
  accepted: {endpoint: closed, evalset: numbers.csv}
  paused: {endpoint: closed, evalset: numbers.csv, schedule: every 1h, paused: true}
  renamed: {endpoint: closed, evalset: numbers.csv, renamed_from: former}
  regraded:
    endpoint: closed
    evalset: {cases: numbers.csv, grader: contains}
  application: {endpoint: bot, evalset: numbers.csv}
alerts:
  ops: {url: "json://${FAKE_ADDRESS}/hook/ops"}
  events:
    webhook: http://${FAKE_ADDRESS}/hook/events
    secret: whsec_bm90IGEgc2VjcmV0LCBidXQgbG9uZyBlbm91Z2gu
