collect_ignore = ["toy"]  # It imports only once it has been copied into the package.
