"""DR-VAE: a generative model that keeps what a frozen classifier reacts to, and morphs along it."""
