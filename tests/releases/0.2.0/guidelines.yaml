format_version: 1
guidelines:
- id: g623ab1f1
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
  - run: says-exchange
    step: 6b34b5fa8473b28a98a8
    task: refund
  - run: says-refund
    step: 6b34b5fa369eaf197025
    task: refund
  trial:
    model: m
    prompt: 5d7c18287e04b16ce3b0c44298fc1c14
    earlier: []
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
    confirmation:
      baseline:
        hits: 10
        samples: 20
      guided:
        hits: 20
        samples: 20
      level: 0.008333333333333333
    neighbours: []
    calls: 60
    tokens: 48
    cost: null
  created_at: 1798616577.3238888
- id: g957b18f0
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
  reason: Edited by hand.
  created_at: 1798616580.597949
- id: g25ce9ab4
  text: 'Examples of correct responses:


    I want a swap for the kettle, mail me at <email>

    exchange


    I want a swap for the radio, mail me at <email>

    exchange


    I want my money back for the watch, mail me at <email>

    refund


    I want my money back for the drill, mail me at <email>

    refund


    Inspection: the radio is smashed

    broken


    Inspection: the drill is sealed

    perfect


    Inspection: the desk is sealed

    perfect


    Inspection: the coat is smashed

    broken'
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
  floor: 0.46261686086654663
  margin: 0.0
  version: 1
  verified: true
  approved: false
  harmful: false
  sources:
  - run: 6b34b611e5477ef29457
    step: 6b34b6118dc4d5086b3e
    task: I want a swap for the kettle, mail me at kim@example.com
  - run: 6b34b6116c5bdf48cdf8
    step: 6b34b6113c9824b54e03
    task: I want a swap for the radio, mail me at kim@example.com
  - run: 6b34b611ca627c82d2ad
    step: 6b34b6114306a1743b1e
    task: I want my money back for the watch, mail me at kim@example.com
  - run: 6b34b611d4affe647f23
    step: 6b34b611471e685dc7bc
    task: I want my money back for the drill, mail me at kim@example.com
  - run: 6b34b6116c5bdf48cdf8
    step: 6b34b611806dbe5ffcf3
    task: I want a swap for the radio, mail me at kim@example.com
  - run: 6b34b611d4affe647f23
    step: 6b34b6111f14e9686298
    task: I want my money back for the drill, mail me at kim@example.com
  - run: 6b34b611303d430ca165
    step: 6b34b61102bd343b0ed9
    task: I want a swap for the desk, mail me at kim@example.com
  - run: 6b34b6113edd13914cfe
    step: 6b34b61192247d279498
    task: I want my money back for the coat, mail me at kim@example.com
  trial:
    model: m
    prompt: 87b18d4cfcfdadbfe3b0c44298fc1c14
    earlier: []
    attempts:
    - form: primer
      text: 'Examples of correct responses:


        I want a swap for the kettle, mail me at <email>

        exchange


        I want a swap for the radio, mail me at <email>

        exchange


        I want my money back for the watch, mail me at <email>

        refund


        I want my money back for the drill, mail me at <email>

        refund


        Inspection: the radio is smashed

        broken


        Inspection: the drill is sealed

        perfect


        Inspection: the desk is sealed

        perfect


        Inspection: the coat is smashed

        broken'
      placement: system
      helps: true
      baseline:
        hits: 73
        samples: 110
      guided:
        hits: 110
        samples: 110
    confirmation:
      baseline:
        hits: 13
        samples: 24
      guided:
        hits: 24
        samples: 24
      level: 0.008333333333333333
    neighbours:
    - run: 6b34b611ca627c82d2ad
      step: 6b34b6110852aecf32cb
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b611955db2783233
      step: 6b34b61113709694064e
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b611e6a5e3465c6b
      step: 6b34b611ff82d3af2dad
      changed: false
      baseline:
        hits: 3
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b6112d28dcc6f4c0
      step: 6b34b6118a4217c73c4c
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b6113ae319c406ba
      step: 6b34b6119f62417be140
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b6113ae319c406ba
      step: 6b34b61106e7dc044e25
      changed: false
      baseline:
        hits: 2
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b6117086a0b28fb9
      step: 6b34b611f1e58460796f
      changed: false
      baseline:
        hits: 1
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b611303d430ca165
      step: 6b34b611559d69a6ab23
      changed: false
      baseline:
        hits: 5
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b6119498ebcd5d41
      step: 6b34b61129dc09b0cb61
      changed: false
      baseline:
        hits: 5
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b6117086a0b28fb9
      step: 6b34b611ad4e45eb4420
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b611955db2783233
      step: 6b34b6112c99f7a70f6d
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b611e6a5e3465c6b
      step: 6b34b6111aaac42117f7
      changed: false
      baseline:
        hits: 3
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b6112d28dcc6f4c0
      step: 6b34b611bcc83d58ed38
      changed: false
      baseline:
        hits: 2
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b6113edd13914cfe
      step: 6b34b611b432184e5678
      changed: false
      baseline:
        hits: 4
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b611e5477ef29457
      step: 6b34b61123de8f0dd65e
      changed: false
      baseline:
        hits: 3
        samples: 5
      guided:
        hits: 5
        samples: 5
    - run: 6b34b6119498ebcd5d41
      step: 6b34b611d09b894e20e6
      changed: false
      baseline:
        hits: 3
        samples: 5
      guided:
        hits: 5
        samples: 5
    calls: 268
    tokens: 672
    cost: null
  created_at: 1798616600.4946077
