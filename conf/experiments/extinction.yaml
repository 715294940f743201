title: Extinction
groups:
  extinguished:
    phases:
      - {name: tone and puff, repeat: 10, trials: {cues: tone, outcome: 1}}
      - {name: tone alone, repeat: 10, trials: {cues: tone}}
