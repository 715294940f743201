title: Acquisition
groups:
  paired:
    phases:
      - {name: tone and puff, repeat: 15, trials: {cues: tone, outcome: 1}}
