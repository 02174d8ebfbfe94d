"""The SQL tables and the database that holds them."""
