"""What is wrong: health and metrics."""
