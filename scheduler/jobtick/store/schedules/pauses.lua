-- A pause that has an end is in `timers` as 'resume ID'.
local pauses = {}

function pauses.end_of(state)
  return state.pause and state.pause.ends
end

function pauses.set_timer(state)
  if pauses.end_of(state) then require('queue/timers').set('resume ' .. state.schedule, state.pause.ends) end
end

function pauses.set(state, pause)
  if pauses.end_of(state) and not pause.ends then
    require('core/staging').after_commit('ZREM', P .. 'timers', 'resume ' .. state.schedule)
  end
  state.pause = next(pause) and pause or nil
  pauses.set_timer(state)
end

-- Takes some of its runs out of their queues. Any others are held as they come up. A backoff runs its course first.
-- Answers how many it has looked at.
function pauses.hold_runs(state)
  local records = require('core/records')
  local ids = call('ZRANGE', records.key(state, 'active'), 0, SHARED.BATCH - 1)
  for _, id in ipairs(call('ZREVRANGE', records.key(state, 'waiting'), 0, SHARED.BATCH - 1)) do ids[#ids + 1] = id end
  for _, id in ipairs(ids) do
    local run = records.run(id)
    if run and run.unheld then
      run.unheld = nil
      records.save_run(run)
    end
    if run and run.state == 'queued' and run.wait ~= 'time' and not require('queue/placement').is_in_turn(run) then require('queue/placement').hold(run) end
  end
  return #ids
end

-- Its slots go on from the end of the pause, however late this comes. Answers whether it was resumed.
function pauses.resume_if_due(id)
  local state, due_set = require('core/records').schedule(id), require('schedules/due_set')
  if not (state and pauses.end_of(state)) then return false end
  local pause = state.pause
  if pause.ends > now then return pauses.set_timer(state) end
  state.paused, state.pause, state.fresh, state.resumed = nil, nil, now, pause.ends
  if policy(state).external then state.claimed = pause.ends - 1 end
  require('history/unrun').remove(state, math.min(pause.at or pause.ends, pause.ends))
  due_set.set_next(state, pause)
  due_set.watch_afresh(state)
  require('runs/activity').review(state)
  require('steps/pauses').release(id)
  require('monitoring/audit').add('resumed', state, nil, nil, { actor = 'ticker', call = string.format('%d', pause.ends),
    reason = 'the pause has ended' .. (pause.reason and ': ' .. pause.reason or '') })
  return true
end

return pauses
