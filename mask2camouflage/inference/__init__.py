"""From photos to results: the Predictor, its looks, post-processing, drawing and export."""
