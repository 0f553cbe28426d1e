"""What the command line and the web both show: JSON views, wording, and the masking of each report."""
