"""When a schedule is due. Pure: the time is passed in, as milliseconds since the epoch."""
