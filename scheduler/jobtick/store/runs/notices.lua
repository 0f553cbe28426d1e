-- What a worker process has yet to do for a run that has ended elsewhere.
--@include staging
--@include records
--@include definitions
--@include stats

local function leave_notice(queue, notice)
  local key = P .. 'notices:' .. queue
  if call('LLEN', key) >= SHARED.MOST_NOTICES then
    after_commit('LPOP', key)
    add_to_stats('dropped:notices', 1)
  end
  after_commit('RPUSH', key, encode(notice))
  after_commit('EXPIRE', key, 86400)
end

-- A monitor that has heard of a run's start waits for its end.
local function leave_ping(run, state)
  local work = parse(string.match(definition_of(run, state), '\n(.*)'))
  run.ping_url = work and work.ping_url
  if run.ping_url then leave_notice(queue_of(run), run) end
  run.ping_url = nil
end
