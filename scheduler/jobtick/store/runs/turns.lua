-- Under most overlap policies, a schedule's runs take turns. A run that has yet to end is in `waiting:ID` until its
-- turn comes, and then in its owner's `active` set. `busy` has the schedules that have any such run.
local staging, records = require('core/staging'), require('core/records')
local turns = {}

function turns.is_busy(owner)
  local waiting = P .. records.name(owner, 'waiting')
  if staging.gathered[waiting] then staging.send(waiting) end
  return call('EXISTS', P .. records.name(owner, 'active'), waiting) > 0
end

function turns.overlap(state)
  return policy(state).overlap or DEFAULT.overlap
end

-- An owner's state says which run changed last.
function turns.note_latest(run, owner)
  owner.last, owner.last_at = run.state, run.slot
  records.save_owner(owner)
end

-- The oldest run in a schedule's set. An id with no active run is dropped, or it would block the schedule for good.
function turns.oldest(state, set)
  local key = P .. records.name(state, set)
  while true do
    local first = call('ZRANGE', key, 0, 0)[1]
    local run = records.run(first)
    if not first or (run and SHARED.ACTIVE[run.state]) then return run end
    call('ZREM', key, first)
  end
end

function turns.let_in(run)
  staging.write('ZADD', P .. records.name(run, 'active'), run.slot, run.id)
  if run.schedule then staging.write('ZADD', P .. 'busy', run.slot, run.schedule) end
  local placement = require('queue/placement')
  if run.task or run.released then placement.send_when_due(run) else placement.send(run) end
end

function turns.give_next(state)
  for _ = 1, 100 do
    local run = turns.oldest(state, 'waiting')
    if not run or (turns.overlap(state) ~= 'allow' and turns.oldest(state, 'active')) then return end
    if run.wait == 'turn' then turns.let_in(run) else call('ZREM', P .. records.name(state, 'waiting'), run.id) end
  end
end

function turns.wait(run)
  staging.write('ZADD', P .. 'busy', run.slot, run.schedule)
  require('queue/placement').enter(run, 'queued', 'turn')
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
  return SHARED.MOST_WAITING - call('ZCARD', P .. records.name(state, 'waiting'))
end

-- Called when a run has ended or the slots have changed: the next run gets its turn, or else a schedule that has
-- nothing left to do is wound up.
function turns.review(owner)
  if owner.task then return end
  if turns.is_busy(owner) then return turns.give_next(owner) end
  staging.write('ZREM', P .. 'busy', owner.schedule)
  if not owner.next then require('schedules/removal').wind_up(owner) end
end

return turns
