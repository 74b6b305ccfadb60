"""Internal: building nets. `doppio.core` is its public face."""
