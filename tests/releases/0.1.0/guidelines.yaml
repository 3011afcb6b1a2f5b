format_version: 1
guidelines:
- id: gfeab9d90
  text: For requests of the same kind as "I want my money back for the café table", the correct response is "refund"
  when:
  - I want my money back for the café table
  agent: default
  status: active
  form: evidence
  placement: system
  cue: opening
  floor: 0.5
  margin: 0.02
  version: 1
  verified: true
  approved: false
  harmful: false
  decision:
    role: assistant
    content: refund
  action: refund
  sources:
  - run: says-refund
    step: 6b2e2ad6d2e00f794649
    task: refund
  - run: says-exchange
    step: 6b2e2ad67a73a23ee20f
    task: refund
  trial:
    model: m
    prompt: 5d7c18287e04b16c
    attempts:
    - form: evidence
      text: For requests of the same kind as "I want my money back for the café table", the correct response is
        "refund"
      placement: system
      helps: true
      baseline:
        hits: 5
        samples: 10
      guided:
        hits: 10
        samples: 10
    neighbours: []
    calls: 20
    tokens: 24
    cost: null
  created_at: 1798187740.798677
- id: g23576eca
  text: Look the order up first.
  when:
  - Where is my parcel?
  agent: default
  status: active
  form: manual
  placement: system
  cue: opening
  margin: 0.0
  version: 2
  verified: true
  approved: true
  harmful: false
  created_at: 1798187743.995971
