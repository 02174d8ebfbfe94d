"""Places gangs of pods on nodes."""
