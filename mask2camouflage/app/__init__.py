"""The local web app over survey/. Torch loads only when a model is first needed."""
