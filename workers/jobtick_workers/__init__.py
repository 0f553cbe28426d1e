"""The processes that run tasks and commands. Nothing here is public: import from `jobtick`."""
