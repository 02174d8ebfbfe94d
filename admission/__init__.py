"""The admission engine: events and the time go in, decisions come out."""
