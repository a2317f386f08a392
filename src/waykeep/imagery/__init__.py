"""Where view features come from: panoramas, generated houses, and image and caption encoders."""
