"""What `muster simulate` does with its flags."""
