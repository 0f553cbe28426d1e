"""What the tests share. Spawned programs can also import each module here by its bare name."""
