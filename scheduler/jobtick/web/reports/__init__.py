"""What the dashboard's pages and its API both answer with."""
