"""What `@task` declares, as scripts know it."""
