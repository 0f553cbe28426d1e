-- `calendar_ends` has the schedules whose slots will outrun a holiday calendar, by when that becomes a problem.
local calendars = {}

-- For a state whose policy has changed from `old`.
function calendars.index(state, old)
  local time = policy(state).calendar_ends
  if time then
    call('ZADD', P .. 'calendar_ends', time, state.schedule)
  elseif (old or NONE).calendar_ends then
    require('core/staging').after_commit('ZREM', P .. 'calendar_ends', state.schedule)
  end
end

return calendars
