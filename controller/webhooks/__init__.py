"""The admission and conversion webhooks: their rules, TLS server, certificates and registration."""
