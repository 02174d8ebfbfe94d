"""The dashboard: its static files, and the picture of the fleet that its map draws."""
