"""Text and JSON for people and scripts, made from the model's data."""
