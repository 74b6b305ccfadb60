"""Internal: building nets. `doppio.core` exports the public names."""
