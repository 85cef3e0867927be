- {id: zeros, question: "Bond’s number?", answer: 007, category: text}
- {id: "no", question: "Is it so?", answer: no}
- {id: version, question: "Which version?", answer: 1.10, grader: contains}
- {id: date, question: "When?", answer: 2024-02-29}
- {id: time, question: "At what time?", answer: 12:30}
- {id: flag, question: "Really?", answer: true}
- id: lines
  question: |
    First line
    second line
  answers: [red, blue]
- {id: object, question: Give JSON, answer: {a: 1, b: null}, grader: json}
