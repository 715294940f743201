# The default. Every omitted setting has the value that --help shows.
env:
  id: vclight/Sidewalk-v0
