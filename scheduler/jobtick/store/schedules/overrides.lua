-- `overrides` has the schedules whose override has an end, by that. Only Python can work out the slots that follow, so a
-- ticker is given them to end. See overriding.py.
local staging, records = require('core/staging'), require('core/records')
local overrides = {}

function overrides.end_of(state)
  return type(state.override) == 'table' and tonumber(state.override.ends) or nil
end

function overrides.index(state)
  local ends = overrides.end_of(state)
  if not ends then return end
  staging.write('ZADD', P .. 'overrides', ends, state.schedule)
  require('queue/timers').wake_for(ends)
end

function overrides.set(state, override)
  if overrides.end_of(state) and not override.ends then staging.after_commit('ZREM', P .. 'overrides', state.schedule) end
  state.override = next(override) and override or nil
  overrides.index(state)
end

-- Some of the ids whose override has ended. It mends any entry that says so wrongly.
function overrides.expired()
  local ids = {}
  for _, id in ipairs(call('ZRANGEBYSCORE', P .. 'overrides', '-inf', now, 'LIMIT', 0, SHARED.BATCH)) do
    local ends = overrides.end_of(records.schedule(id) or NONE)
    if not ends then
      call('ZREM', P .. 'overrides', id)
    elseif ends > now then
      call('ZADD', P .. 'overrides', ends, id)
    else
      ids[#ids + 1] = id
    end
  end
  return ids
end

return overrides
