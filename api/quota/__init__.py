"""The routes that show and change quota, and the chore that ends what was temporary."""
