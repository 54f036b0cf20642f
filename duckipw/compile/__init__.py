"""From the templates in sql/ to the query behind each call."""
