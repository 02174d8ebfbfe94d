"""The I/O shell around the admission engine."""
