"""The pages about versions and their history, whatever the branch."""
