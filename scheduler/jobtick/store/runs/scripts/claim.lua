-- Makes the run of an external schedule's slot for the first caller that asks, and starts it if it may start.
-- Takes:   id, rev and `seen` (the next slot), as they were read; slot; holder, lease; overdue_at; `gap`, the earlier
--          slots that nobody has claimed; `following` (at, due), unless no slot is left; `reap`, see below
-- Answers: status. With 'claimed', as `attend` does, the run or the entry that records its skip. With 'taken', any run
--          on record. 'stale' if the schedule has changed, or the slot is not open by this clock. 'lapsed', see below
--@include transaction
--@include records
--@include admission
--@include attempts
--@include attending
--@include callers
--@include due_set
--@include history
--@include leases
--@include run_ids
--@include turns
--@include unfollowed

-- With no ticker, the run of a dead caller would keep all later ones out. But a lease also runs out while Redis is
-- down, so the client first gives the living time to renew theirs, and then asks again with `reap`.
local function lapsed_callers()
  local names = {}
  for _, name in ipairs(call('ZRANGEBYSCORE', P .. 'leases', '-inf', now, 'LIMIT', 0, SHARED.BATCH)) do
    local run = waiting_under(name) or work_in(name, 0)
    if run and run.caller then names[#names + 1] = name end
  end
  return names
end

local function is_taken(state, slot)
  if state.spent and state.spent[1] < slot and slot < state.spent[2] then return true end
  return slot <= (state.claimed or 0) and slot < (state.next or math.huge)
end

local function advance(id, state)
  local following = request.following or NO_POLICY
  state.claimed = request.slot
  if request.slot < (state.next or 0) then return set_next(id, state, state.next, state.due) end
  set_next(id, state, following.at, following.due)
  if not state.next then review_schedule(id, state) end
end

return transact(function()
  local id, slot = request.id, request.slot
  local state, name = load_schedule(id), run_id(id, string.format('%d', slot))
  if not (state and state.rev == request.rev) or state.paused or now < slot or now > slot + policy(state).deadline then
    return { status = 'stale' }
  end
  if is_taken(state, slot) or load_run(name) then return { status = 'taken', run = load_run(name) } end
  if state.next ~= request.seen or at_limit(state) then return { status = 'stale' } end
  for _, lapsed in ipairs((is_busy(id) or policy(state).lock) and lapsed_callers() or NO_POLICY) do
    if not request.reap then return { status = 'lapsed' } end
    abandon(lapsed, { result = 'lost' }, 1)
  end

  if request.gap then record_missed(id, state, request.gap) end
  if not policy(state).alert_after then call('ZADD', P .. 'watched', 'NX', request.overdue_at, id) end
  local run = admit(id, state, name, slot, slot, overlap_of(state), nil, { caller = request.holder })
  advance(id, state)
  local reply = run.caller and attend(run) or { run = run }
  reply.status = 'claimed'
  return reply
end)
