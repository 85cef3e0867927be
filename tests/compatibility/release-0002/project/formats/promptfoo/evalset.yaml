cases: tests.csv
prompt: "Tell me about {{topic}}."
grader: {type: judge, endpoint: judge}
