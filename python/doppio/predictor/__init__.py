"""From a trained model to the two nets that a Predictor takes."""
