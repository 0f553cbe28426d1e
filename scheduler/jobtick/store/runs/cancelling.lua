-- Ends runs that no worker holds, and asks workers to end those that they do.
local staging, records = require('core/staging'), require('core/records')
local cancelling = {}

function cancelling.end_waiting(run, owner, ending, reason)
  require('queue/placement').withdraw(run)
  if run.caller then require('runs/leases').give_up('exec ' .. run.id) end
  require('runs/endings')(run, owner, ending, reason)
end

-- Whether it cannot end at once, since it is running or waits for children that may be.
function cancelling.is_under_way(run)
  return run.state == 'running' or (run.state == 'waiting' and run.steps[run.step].kind == 'gather')
end

-- Ends an active run, or sets that going. Answers true if one call could not go through all its children.
-- The caller reviews its owner.
function cancelling.cancel(run, reason)
  if run.state == 'running' then
    run.stop = reason
    records.save_run(run)
  elseif cancelling.is_under_way(run) then
    return not require('steps/suspension').stop(run, reason)
  else
    cancelling.end_waiting(run, records.owner(run), 'cancelled', reason)
  end
end

function cancelling.miss_deadline(run)
  local state = records.owner(run)
  cancelling.end_waiting(run, state, 'missed', 'it did not start before its deadline')
  require('runs/activity').review(state)
end

local function count_active(runs)
  local count = 0
  for _, run in ipairs(runs) do count = count + (SHARED.ACTIVE[run.state] and 1 or 0) end
  return count
end

-- Cancels an owner's runs that wait, and sets `mark` on those that run: 'stop' has the worker stop the attempt,
-- 'final' lets it finish with no retry. A caller that will not come back for more says `at_once`.
-- Answers whether there are more than one call should take, and the ids of the runs that it dealt with.
function cancelling.cancel_all(owner, reason, mark, at_once)
  local room, ids, more = 200, {}, false
  for _, set in ipairs({ 'waiting', 'active' }) do
    local key, left = records.key(owner, set), {}
    repeat
      local passed = count_active(left) -- a parent may have ended with its last child
      local batch = call('ZRANGE', key, passed, passed + 99)
      for _, id in ipairs(batch) do
        local run = records.run(id)
        if not (run and SHARED.ACTIVE[run.state]) then
          call('ZREM', key, id)
        elseif run.state == 'running' then
          run[mark], left[#left + 1], ids[#ids + 1] = reason, run, id
          records.save_run(run)
        else
          local under_way = cancelling.is_under_way(run)
          if not under_way then call('ZREM', key, id) end
          if not (under_way and run.stop and not run.steps[run.step].next) then room = room - 1 end
          more, left[#left + 1], ids[#ids + 1] = cancelling.cancel(run, reason) or more, run, id
          if room == 0 or (staging.is_spent() and not at_once) then return true, ids end
        end
      end
    until #batch < 100
  end
  return more, ids
end

return cancelling
