"""How much memory a server uses."""


def used_memory(redis):
    """Without what comes and goes by megabytes: the append-only file's buffer, and on Redis 8 the scripts' garbage."""
    redis.eval("collectgarbage()", 0)
    info = redis.info("memory")
    return info["used_memory"] - info["mem_not_counted_for_evict"]
