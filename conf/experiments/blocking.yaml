title: Blocking
groups:
  blocked:
    phases:
      - {name: tone alone, repeat: 10, trials: {cues: tone, outcome: 1}}
      - {name: compound, repeat: 4, trials: {cues: tone + light, outcome: 1}}
  control:
    phases:
      - {name: compound, repeat: 4, trials: {cues: tone + light, outcome: 1}}
