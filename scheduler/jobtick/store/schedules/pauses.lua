-- A pause that has an end is in `timers` as 'resume ID'.
--@include gathering
--@include staging
--@include records
--@include audit
--@include due_set
--@include turns

local function end_of_pause(state)
  return state.pause and state.pause.ends
end

local function time_pause(id, state)
  if not end_of_pause(state) then return end
  write('ZADD', P .. 'timers', state.pause.ends, 'resume ' .. id)
  wake_for(state.pause.ends)
end

local function set_pause(id, state, pause)
  if end_of_pause(state) and not pause.ends then after_commit('ZREM', P .. 'timers', 'resume ' .. id) end
  state.pause = next(pause) and pause or nil
  time_pause(id, state)
end

-- Its slots go on from the end of the pause, however late this comes. Answers whether it was resumed.
local function end_pause(id)
  local state = load_schedule(id)
  if not (state and end_of_pause(state)) then return false end
  local pause = state.pause
  if pause.ends > now then return time_pause(id, state) end
  state.paused, state.pause, state.fresh = nil, nil, now
  if policy(state).external then state.claimed = pause.ends - 1 end
  set_next(id, state, pause.at, pause.due, pause.nominal)
  watch_afresh(id, state)
  review_schedule(id, state)
  audit('resumed', id, nil, nil, { actor = 'ticker', call = string.format('%d', pause.ends),
    reason = 'the pause has ended' .. (pause.reason and ': ' .. pause.reason or '') })
  return true
end
