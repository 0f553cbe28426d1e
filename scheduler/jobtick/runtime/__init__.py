"""What any process needs: its log, the masking of secrets, and a private server."""
