"""What Redis keeps for the outbox: which rows it has had, and which outboxes are stuck."""
