"""Linear CorEx: latent factors that split many variables into groups that move together."""
