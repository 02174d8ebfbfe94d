"""`muster sandbox`: a real control plane on loopback, with make-believe nodes and Muster on it."""
