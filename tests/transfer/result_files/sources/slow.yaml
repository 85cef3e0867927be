prompts: ["What is the capital of {{land}}?"]
providers:
  - {id: "openai:chat:gpt-4o-mini", config: {apiBaseUrl: "http://127.0.0.1:8765/v1", apiKey: not-a-real-key}}
defaultTest: {assert: [{type: contains, value: Paris}]}
tests:
  - vars: {land: France}
  - vars: {land: Slowland}
  - vars: {land: Peru}
