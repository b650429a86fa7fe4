"""Reading archives of strips into their stored form."""
