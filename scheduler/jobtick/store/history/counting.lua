-- The runs that a count keeps. One that is pushed out goes on to be kept by age, if at all.
local records, history = require('core/records'), require('history/history')
local counting = {}

-- Leaves the latest `count`. A count that has been lowered by much is reached over several endings.
function counting.trim(owner, ending, count)
  local key = history.key(owner, 'counted', ending)
  local excess = math.min(call('ZCARD', key) - count, 100)
  for _, id in ipairs(excess > 0 and call('ZRANGE', key, 0, excess - 1) or NONE) do
    local run = records.run(id)
    call('ZREM', key, id)
    if run and run.state == ending and not run.kept_until then
      -- Another run's lower count does not take the day that an enqueued run has by default.
      require('history/aging').add(run, owner, nil, run.task and history.rule(run, owner) > count and SHARED.DAY)
    end
  end
end

-- Scores only ever rise, so that a step back in the clock cannot make the latest run look like the oldest.
function counting.add(run, owner, count)
  local key = history.key(run, 'counted', run.state)
  local newest = tonumber(call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]) or 0
  call('ZADD', key, math.max(now, newest + 1), run.id)
  if run.state == 'succeeded' and run.schedule then count = count - require('history/packs').size(run.schedule) end
  counting.trim(owner, run.state, count)
end

return counting
