prompts:
  - "What is the capital of {{land}}? Answer with the name of the city and nothing else."
  - {raw: "Capital of {{land}}?", label: terse}
providers:
  - {id: "openai:chat:gpt-4o-mini", label: cheap, config: &local {apiBaseUrl: "http://127.0.0.1:8765/v1", apiKey: not-a-real-key}}
  - {id: "openai:chat:gpt-4o", config: *local}
tests:
  - vars: {land: France}
    assert: [{type: contains, value: Paris}]
