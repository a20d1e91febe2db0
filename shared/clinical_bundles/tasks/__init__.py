"""One folder a bundle, with all that it alone needs."""
