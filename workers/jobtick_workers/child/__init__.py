"""A long-lived process that the supervisor forks. It takes runs from Redis, has them executed, and reports them."""
