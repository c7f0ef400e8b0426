"""What is built: one package for each kind of recipe, behind the `Builder` protocol."""
