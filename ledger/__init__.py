"""The SQL tables and the database that holds them."""

DEFAULT_RETENTION_DAYS = 400
