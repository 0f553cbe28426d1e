-- What a ticker has to look at when its time comes. Beside delayed runs, `timers` has 'deadline RUN', 'resume ID',
-- 'unpause KIND NAME', 'descendants ID', and the name of a limit whose wait queue can then move.
local staging = require('core/staging')
local timers = { woken = false }

-- A ticker sleeps for a second at most, so it need not hear of anything much later than that.
-- A user who may not publish loses only promptness.
function timers.wake_for(time)
  if timers.woken or time >= now + SHARED.SOON then return end
  timers.woken = true
  staging.after_commit(pcall, call, 'PUBLISH', P .. 'wake', '')
end

function timers.set(name, time)
  staging.write('ZADD', P .. 'timers', time, name)
  timers.wake_for(time)
end

-- When the next of them, or a backoff's end, a removal or something for a waiting run, is due.
function timers.first()
  local first
  for _, key in ipairs({ 'timers', 'retrying', 'forget', 'suspended' }) do
    local time = tonumber(call('ZRANGE', P .. key, 0, 0, 'WITHSCORES')[2])
    if time and time < SHARED.NEVER then first = math.min(time, first or time) end
  end
  return first
end

function timers.clear(name)
  staging.write('ZREM', P .. 'timers', name)
end

return timers
