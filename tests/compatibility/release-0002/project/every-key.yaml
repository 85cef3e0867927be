endpoints:
  main:
    api: openai
    base_url: http://${FAKE_ADDRESS}/v1
    model: fake
    api_key: ${NOT_SET:-not-a-key}
    headers: {X-Team: evals}
    ca_file: ${CA_FILE}
    stream: false
    concurrency: 2
    requests_per_minute: 600
    timeout: 30
    retries: 1
    budget: {daily_usd: 10, monthly_usd: 150}
    price: {input: 3, output: 15, cached_input: 0.3, cache_write: 3.75}
    metadata: {region: eu}
  responses: {api: openai-responses, base_url: "http://${FAKE_ADDRESS}/v1", model: fake}
  anthropic: {api: anthropic, base_url: "http://${FAKE_ADDRESS}/v1", model: fake}
  gemini: {api: gemini, base_url: "http://${FAKE_ADDRESS}/v1", model: fake}
monitors:
  file:
    endpoint: main
    evalset:
      description: Every key of a set.
      cases: numbers.csv
      prompt: "Answer briefly. {{input}}"
      system: Be exact.
      fields:
        id: id
        input: input
        expected: expected
        category: category
        grader: check
        system: persona
        tools: functions
        response_schema: shape
        chunks: passages
      grader: exact
      blind: 0.25
      chunk_budget: 4000
      pin: sha256:0126f46df23099dd9e78aa7ed46bcb5e44c665e58185f9e02a450cc1115c482b
    pin: sha256:0126f46df23099dd9e78aa7ed46bcb5e44c665e58185f9e02a450cc1115c482b
    schedule: "0 */6 * * *"
    timezone: Europe/Berlin
    params: {max_tokens: 64}
    repeats: 2
    alerts: [ops]
    overdue_after: 1w
    detect: {warmup: 5, confirm: 1, sensitivity: high, min_drop: 0.02}
    limits: {accuracy: 0.5, latency_p50_ms: 1000, latency_p95_ms: 5000, cost_usd: 2}
  generated:
    endpoint: responses
    evalset: {generate: {name: reasoning, seed: 7}}
    schedule: "@daily"
    alerts: short
  folder: {endpoint: anthropic, evalset: formats/described, schedule: every 30m}
  builtin: {endpoint: gemini, evalset: "builtin:reasoning"}
alerts:
  ops: {url: "json://${FAKE_ADDRESS}/hook/ops", min_severity: warning, remind_every: 1d}
  short: json://${FAKE_ADDRESS}/hook/short
public_url: https://driftbell.example.com
heartbeat_url: http://${FAKE_ADDRESS}/heartbeat
retention: {replies: 90d}
