-- Ends runs that no worker holds, and asks workers to end those that they do.
local records = require('core/records')
local cancelling = {}

function cancelling.end_waiting(run, owner, ending, reason)
  require('queue/placement').withdraw(run)
  if run.caller then require('runs/leases').give_up('exec ' .. run.id) end
  require('runs/endings')(run, owner, ending, reason)
end

function cancelling.miss_deadline(run)
  local state = records.owner(run)
  cancelling.end_waiting(run, state, 'missed', 'it did not start before its deadline')
  require('runs/activity').review(state)
end

-- Cancels an owner's runs that wait, and sets `mark` on those that run: 'stop' has the worker stop the attempt,
-- 'final' lets it finish with no retry.
-- Answers whether there are more than one call should take, and the ids of the runs that it dealt with.
function cancelling.cancel_all(owner, reason, mark)
  local room, ids = 200, {}
  for _, set in ipairs({ 'waiting', 'active' }) do
    local key, passed = records.key(owner, set), 0
    repeat
      local batch = call('ZRANGE', key, passed, passed + 99)
      for _, id in ipairs(batch) do
        local run = records.run(id)
        if run and run.state == 'running' then
          run[mark], passed, ids[#ids + 1] = reason, passed + 1, id
          records.save_run(run)
        else
          call('ZREM', key, id)
          if run and SHARED.ACTIVE[run.state] then
            cancelling.end_waiting(run, owner, 'cancelled', reason)
            room, ids[#ids + 1] = room - 1, id
            if room == 0 then return true, ids end
          end
        end
      end
    until #batch < 100
  end
  return false, ids
end

return cancelling
