-- Turns due slots into runs and advances their schedules, in one step.
-- A plan is applied only while its schedule still has the revision and next slot that it was made from, so a
-- stale one changes nothing, and tickers need no leader.
-- Takes:   plans (seen, runs (at, due, nominal), next, due, nominal, overdue_at, gap), each with the ids and revs of the schedules that
--          have it; broken (id, reason, and the `state` that was read)
-- Answers: `entries`: for each run made and each skip or miss recorded, its schedule and its id, and unless it is
--          plainly queued, its state, reason and slots; `damaged`, the ids of schedules whose states are
--@include transaction
--@include gathering
--@include staging
--@include records
--@include admission
--@include due_set
--@include history
--@include run_ids
--@include turns
--@include unfollowed

local entries, damaged = {}, {}
local function tell(run)
  entries[#entries + 1] = run.state == STATE.queued and { run.schedule, run.id }
    or { run.schedule, run.id, run.state, run.reason, run.slots }
end

local function apply(id, state, plan, first_name)
  local overlap = overlap_of(state)
  if policy(state).missed == 'all' and overlap ~= 'allow' then overlap = 'all' end
  if plan.gap then tell(record_missed(id, state, plan.gap)) end
  for place, slot in ipairs(plan.runs) do
    if at_limit(state) then return set_next(id, state, slot.at, slot.due, slot.nominal) end
    local name = place == 1 and first_name or run_id(id, slot.nominal or slot.at)
    -- A slot that has run where other days off had put it does not run again.
    local earlier = (slot.nominal and load_run or load_record)(name)
    if not earlier or earlier.slot == slot.at then
      tell(admit(id, state, name, slot.at, slot.due, overlap, nil, slot.nominal and { nominal = slot.nominal }))
    end
  end
  if state.spent and (plan.next or math.huge) >= state.spent[2] then state.spent = nil end
  set_next(id, state, plan.next, plan.due, plan.nominal)
  if not state.next then review_schedule(id, state) end
end

-- It is looked at again each minute: a ticker with a newer tzdata may be able to read it.
local function mark_broken(id, reason)
  if not call('ZSCORE', P .. 'due', id) then return false end
  stage('broken', id, reason)
  call('ZADD', P .. 'due', now + 60000, id)
  return true
end

return transact(function()
  local ids = {}
  for _, plan in ipairs(request.plans) do
    for _, id in ipairs(plan.ids) do ids[#ids + 1] = id end
  end
  if ids[2] then gather_writes() end
  fetch('states', ids)

  local current, plans, names, watch = {}, {}, {}, {}
  for _, plan in ipairs(request.plans) do
    local slot = plan.runs[1] and string.format('%d', plan.runs[1].nominal or plan.runs[1].at) or ''
    for place, id in ipairs(plan.ids) do
      local state = load_schedule(id)
      if state and state.rev == plan.revs[place] and state.next == plan.seen then
        local count = #current + 1
        current[count], plans[count], names[count] = id, plan, run_id(id, slot)
        if plan.overdue_at ~= '0' and not policy(state).alert_after then watch[#watch + 1], watch[#watch + 2] = plan.overdue_at, id end
      elseif not load_state(id) and mark_broken(id, 'its state is damaged') then
        damaged[#damaged + 1] = id
      end
    end
  end
  if watch[1] then call('ZADD', P .. 'watched', 'NX', unpack(watch)) end
  fetch('runs', names)
  find_idle(current)

  local any_broken = call('EXISTS', P .. 'broken') == 1
  for place, id in ipairs(current) do
    if any_broken then stage('broken', id, false) end
    apply(id, states[id], plans[place], names[place])
  end

  for _, broken in ipairs(request.broken) do
    if read_field('states', broken.id) == broken.state or not load_state(broken.id) then
      mark_broken(broken.id, broken.reason)
    end
  end

  wake = false -- the ticker that sent this reads the due set next
  return { entries = entries, damaged = damaged }
end)
