"""From a trained model to the files that inference needs."""
