"""How a model's parameters are made, described and shared."""
