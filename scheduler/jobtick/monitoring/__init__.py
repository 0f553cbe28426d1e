"""What is wrong, and who hears of it."""
