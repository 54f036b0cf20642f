"""A fit as data: the request, the terms and the nuisance models."""
