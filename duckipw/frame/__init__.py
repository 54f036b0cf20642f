"""From a request and its table to a model: roles, arms and terms, all as SQL."""
