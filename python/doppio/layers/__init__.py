"""Parts of the models of layer_model_helper."""
