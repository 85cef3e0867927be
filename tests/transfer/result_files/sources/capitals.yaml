description: capitals
prompts: ["What is the capital of {{land}}?"]
providers:
  - id: openai:chat:gpt-4o-mini
    config:
      apiBaseUrl: http://127.0.0.1:8765/v1
      apiKey: not-a-real-key
      headers: {X-Team: not-a-real-header}
      temperature: 0
defaultTest:
  options:
    provider: {id: "openai:chat:judge", config: {apiBaseUrl: "http://127.0.0.1:8765/v1", apiKey: not-a-real-key}}
tests:
  - description: France
    vars: {land: France}
    metadata: {category: europe}
    assert:
      - {type: contains, value: Paris, metric: right}
      - {type: llm-rubric, value: Is polite, metric: tone}
  - vars: {land: Peru}
    assert: [{type: contains, value: Lima, metric: right}]
  - vars: {land: Chad}
    assert: [{type: contains, value: Djamena}]
  - vars: {land: Tuvalu}
    assert: [{type: contains, value: Funafuti}]
  - vars: {land: Atlantis}
    assert: [{type: contains, value: none}]
  - vars: {land: Japan}
    assert:
      - type: llm-rubric
        value: Is polite
        provider: {id: "openai:chat:broken", config: {apiBaseUrl: "http://127.0.0.1:8765/v1", apiKey: not-a-real-key}}
