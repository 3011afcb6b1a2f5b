format_version: 1
guidelines:
- id: g43551f51
  text: For requests of the same kind as "I want my money back for the café table", the correct response is "refund"
  when:
  - I want my money back for the café table
  not_when:
  - Where is my parcel?
  agent: default
  status: active
  form: evidence
  placement: system
  cue: opening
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
    step: 6b2e3b8937e05694a57f
    task: refund
  - run: says-exchange
    step: 6b2e3b8953ac2152c75e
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
  created_at: 1798192015.7117069
- id: gfc704e7d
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
  created_at: 1798192019.0157247
- id: g7906dbc7
  text: 'Examples of correct responses:


    I want a swap for the kettle, mail me at <email>

    exchange


    I want my money back for the scarf, mail me at <email>

    refund


    I want my money back for the mug, mail me at <email>

    refund


    I want a swap for the desk, mail me at <email>

    exchange


    Inspection: the radio is smashed

    broken


    Inspection: the mug is sealed

    perfect


    Inspection: the tent is smashed

    broken


    Inspection: the kettle is sealed

    perfect'
  when:
  - I want a swap for the radio, mail me at kim@example.com
  - I want my money back for the scarf, mail me at kim@example.com
  - I want a swap for the desk, mail me at kim@example.com
  - I want my money back for the mug, mail me at kim@example.com
  - I want a swap for the tent, mail me at kim@example.com
  - I want my money back for the watch, mail me at kim@example.com
  - I want a swap for the rug, mail me at kim@example.com
  - I want my money back for the drill, mail me at kim@example.com
  - I want a swap for the chair, mail me at kim@example.com
  - I want my money back for the coat, mail me at kim@example.com
  - I want a swap for the kettle, mail me at kim@example.com
  - I want my money back for the lamp, mail me at kim@example.com
  agent: returns
  status: active
  form: primer
  placement: system
  cue: opening
  floor: 0.4466383457183838
  margin: 0.0
  version: 1
  verified: true
  approved: false
  harmful: false
  sources:
  - run: 6b2e3b9bd6f7ecea293a
    step: 6b2e3b9b626c74dcb71b
    task: I want a swap for the kettle, mail me at kim@example.com
  - run: 6b2e3b9b84df6eaa4767
    step: 6b2e3b9b7735abae433e
    task: I want my money back for the scarf, mail me at kim@example.com
  - run: 6b2e3b9bd7329f519a01
    step: 6b2e3b9b3c1322ed4ec0
    task: I want my money back for the mug, mail me at kim@example.com
  - run: 6b2e3b9b576c9058a7cc
    step: 6b2e3b9bf7d7c98877da
    task: I want a swap for the desk, mail me at kim@example.com
  - run: 6b2e3b9bcd179a84f06c
    step: 6b2e3b9b5d67a344f0d3
    task: I want a swap for the radio, mail me at kim@example.com
  - run: 6b2e3b9bd7329f519a01
    step: 6b2e3b9b8a1bd64ed5d5
    task: I want my money back for the mug, mail me at kim@example.com
  - run: 6b2e3b9b5d0c3d5fdaaa
    step: 6b2e3b9b6b03d6378b84
    task: I want a swap for the tent, mail me at kim@example.com
  - run: 6b2e3b9bd6f7ecea293a
    step: 6b2e3b9b586c0aab7549
    task: I want a swap for the kettle, mail me at kim@example.com
  trial:
    model: m
    prompt: 87b18d4cfcfdadbf
    attempts:
    - form: primer
      text: 'Examples of correct responses:


        I want a swap for the kettle, mail me at <email>

        exchange


        I want my money back for the scarf, mail me at <email>

        refund


        I want my money back for the mug, mail me at <email>

        refund


        I want a swap for the desk, mail me at <email>

        exchange


        Inspection: the radio is smashed

        broken


        Inspection: the mug is sealed

        perfect


        Inspection: the tent is smashed

        broken


        Inspection: the kettle is sealed

        perfect'
      placement: system
      helps: true
      baseline:
        hits: 73
        samples: 110
      guided:
        hits: 110
        samples: 110
    neighbours:
    - run: 6b2e3b9beb9e0f57f5d1
      step: 6b2e3b9b790c96f67b9d
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9b610d033cb6b7
      step: 6b2e3b9bf1ebfbc699ab
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9b9f37aafc9697
      step: 6b2e3b9b55a0f28aa06d
      changed: false
      baseline:
        hits: 3
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9bf18e6f032256
      step: 6b2e3b9b4a187fd825c0
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9b84df6eaa4767
      step: 6b2e3b9b65f442d34632
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9beb9e0f57f5d1
      step: 6b2e3b9b2474d254dbaa
      changed: false
      baseline:
        hits: 2
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9bc518b58810ca
      step: 6b2e3b9b9694416fb96c
      changed: false
      baseline:
        hits: 1
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9bcd179a84f06c
      step: 6b2e3b9b8644857f66e3
      changed: false
      baseline:
        hits: 5
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9bf18e6f032256
      step: 6b2e3b9bc071ffa5d8ef
      changed: false
      baseline:
        hits: 5
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9bc518b58810ca
      step: 6b2e3b9ba4526297be8f
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9b576c9058a7cc
      step: 6b2e3b9b1bbe9bb3fe28
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9b9f37aafc9697
      step: 6b2e3b9b6d22733e3864
      changed: false
      baseline:
        hits: 3
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9b054019012a15
      step: 6b2e3b9b0d6ff16c1f54
      changed: false
      baseline:
        hits: 2
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9b054019012a15
      step: 6b2e3b9ba283c1d00047
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9b610d033cb6b7
      step: 6b2e3b9b7b0dc43ab106
      changed: false
      baseline:
        hits: 3
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b2e3b9b5d0c3d5fdaaa
      step: 6b2e3b9bf771842ec396
      changed: false
      baseline:
        hits: 3
        samples: 5
      guided:
        hits: 5
        samples: 5
    calls: 220
    tokens: 528
    cost: null
  created_at: 1798192033.0223513
