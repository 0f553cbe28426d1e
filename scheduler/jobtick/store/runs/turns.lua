-- Under most overlap policies, a schedule's runs take turns. A run that has yet to end is in `waiting:ID` until its
-- turn comes, and then in its owner's `active` set. A run that a pause holds is back in `waiting:ID`.
local staging, records = require('core/staging'), require('core/records')
local placement = require('queue/placement')
local turns = {}

function turns.overlap(state)
  return policy(state).overlap or DEFAULT.overlap
end

-- The oldest run in a schedule's set. An id with no active run is dropped, or it would block the schedule for good.
function turns.oldest(state, set)
  local key = records.key(state, set)
  while true do
    local first = call('ZRANGE', key, 0, 0)[1]
    local run = records.run(first)
    if not first or (run and SHARED.ACTIVE[run.state]) then return run end
    call('ZREM', key, first)
  end
end

function turns.activate(run)
  staging.write('ZADD', records.key(run, 'active'), run.slot, run.id)
  if run.schedule then staging.write('ZADD', P .. 'busy', run.slot, run.schedule) end
end

function turns.let_in(run)
  turns.activate(run)
  if run.task or run.released then placement.send_when_due(run) else placement.send(run) end
end

function turns.give_next(state)
  for _ = 1, 100 do
    local run = turns.oldest(state, 'waiting')
    if state.paused then run = records.run(call('ZRANGE', records.key(state, 'waiting'), -1, -1)[1]) end -- a trigger's
    if not run or placement.is_held(run, state) then return end
    if turns.overlap(state) ~= 'allow' and turns.oldest(state, 'active') then return end
    if placement.is_in_turn(run) then
      if policy(run).declared ~= policy(state).declared then require('declarations/updating').refresh(run, state) end
      turns.let_in(run)
    else
      call('ZREM', records.key(state, 'waiting'), run.id)
    end
  end
end

function turns.wait(run)
  staging.write('ZADD', P .. 'busy', run.slot, run.schedule)
  placement.enter(run, 'queued', 'turn')
end

-- For runs that must not be dropped and must not overlap either.
function turns.line_up(run, state)
  if turns.overlap(state) == 'allow' then return turns.let_in(run) end
  turns.wait(run)
  turns.give_next(state)
end

-- How many more runs may wait their turn.
function turns.room(state)
  if turns.overlap(state) == 'allow' then return math.huge end
  return SHARED.MOST_WAITING - call('ZCARD', records.key(state, 'waiting'))
end

return turns
