"""`muster demo`: an example fleet, and what happens on it."""
