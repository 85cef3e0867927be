description: Columns with names of their own.
cases: questions.csv
prompt: "In {{language}}: {{question}}"
system: Be brief.
fields: {expected: Best Answer}
grader: {type: contains, ignore_case: false}
blind: 0.5
