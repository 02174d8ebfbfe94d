"""The admission webhooks: their rules, their TLS server and certificates, and their registration."""
