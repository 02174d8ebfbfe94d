"""The event stream: what goes into it, where it is kept, and its route."""
