-- Turns due slots into runs and advances their schedules, in one step.
-- A plan is applied only while its schedule still has the revision and next slot that it was made from, so a
-- stale one changes nothing, and tickers need no leader.
-- Takes:   plans (seen; runs and `next`, which are slots; overdue_at; gap), each with the ids and revs of the schedules
--          that have it; broken (id, reason, and the `state` that was read)
-- Answers: `entries`: for each run made and each skip or miss recorded, its schedule and its id, and unless it is
--          plainly queued, its state, reason and slots; `damaged`, the ids of schedules whose states are
local staging, records, run_ids = require('core/staging'), require('core/records'), require('core/run_ids')
local apply = require('schedules/plans').apply

local entries, damaged = {}, {}
local function tell(run)
  entries[#entries + 1] = run.state == 'queued' and { run.schedule, run.id }
    or { run.schedule, run.id, run.state, run.reason, run.slots }
end

-- It is looked at again each minute: a ticker with a newer tzdata may be able to read it.
local function mark_broken(id, reason)
  if not call('ZSCORE', P .. 'due', id) then return false end
  staging.set('broken', id, reason)
  call('ZADD', P .. 'due', now + 60000, id)
  return true
end

return require('core/transaction')(function()
  require('queue/timers').woken = true -- the ticker that sent this reads the due set next
  local ids = {}
  for _, plan in ipairs(request.plans) do
    for _, id in ipairs(plan.ids) do ids[#ids + 1] = id end
  end
  require('core/read_ahead').fields('states', ids)

  local current, plans, first_ids, watch = {}, {}, {}, {}
  for _, plan in ipairs(request.plans) do
    local slot = plan.runs[1] and string.format('%d', plan.runs[1].nominal or plan.runs[1].at) or ''
    for place, id in ipairs(plan.ids) do
      local state = records.schedule(id)
      if state and state.rev == plan.revs[place] and state.next == plan.seen then
        local count = #current + 1
        current[count], plans[count], first_ids[count] = state, plan, run_ids.make(id, slot)
        if plan.overdue_at ~= '0' and not policy(state).alert_after then watch[#watch + 1], watch[#watch + 2] = plan.overdue_at, id end
      elseif not records.state(id) and mark_broken(id, 'its state is damaged') then
        damaged[#damaged + 1] = id
      end
    end
  end
  if watch[1] then call('ZADD', P .. 'watched', 'NX', unpack(watch)) end
  require('core/read_ahead').fields('runs', first_ids)

  local any_broken = call('EXISTS', P .. 'broken') == 1
  for place, state in ipairs(current) do
    if staging.is_spent() then break end -- the rest are still due
    if any_broken then staging.set('broken', state.schedule, false) end
    apply(state, plans[place], tell, first_ids[place])
  end

  for _, broken in ipairs(request.broken) do
    if staging.get('states', broken.id) == broken.state or not records.state(broken.id) then
      mark_broken(broken.id, broken.reason)
    end
  end
  return { entries = entries, damaged = damaged }
end)
