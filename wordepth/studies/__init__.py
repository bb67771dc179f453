"""The measurements behind the model card. Each returns named figures, and none aligns the scale."""
