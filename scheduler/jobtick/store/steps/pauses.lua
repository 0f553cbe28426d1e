-- A schedule's pause holds the descendants of its runs, which name it as `under`. They wait in `descendants:ID`.
local records, placement = require('core/records'), require('queue/placement')
local pauses = {}

-- For the whole script.
local room = 2 * SHARED.BATCH

-- It does not hold those of a run that was triggered meanwhile.
function pauses.holds(run)
  if not (records.schedule(run.under) or NONE).paused then return false end
  while run and run.parent do run = records.run(run.parent) end
  return not (run and run.unheld)
end

function pauses.send_on(run)
  run.due = now
  placement.send(run)
end

-- For a schedule that has been resumed. A timer, 'descendants ID', has a ticker go on with the rest.
function pauses.release(id)
  if (records.schedule(id) or NONE).paused then return end
  local key = P .. 'descendants:' .. id
  for _, member in ipairs(room > 0 and call('ZRANGE', key, 0, room - 1) or NONE) do
    local run = records.run(member)
    if run and run.wait == 'parent' then pauses.send_on(run) else call('ZREM', key, member) end
    room = room - 1
  end
  if call('EXISTS', key) == 1 then require('queue/timers').set('descendants ' .. id, now) end
end

return pauses
