-- Makes the run of an external schedule's slot for the first caller that asks, and starts it if it may start.
-- Takes:   id, rev and `seen` (the next slot), as they were read; slot; holder, lease; overdue_at; `gap`, the earlier
--          slots that nobody has claimed; `following` (at, due), unless no slot is left; `reap`, see below
-- Answers: status. With 'claimed', as `external.attend` does, the run or the entry that records its skip. With 'taken',
--          any run on record. 'stale' if the schedule has changed, or the slot is not open by this clock. 'lapsed', see below
local due_set, turns, orphans = require('schedules/due_set'), require('runs/turns'), require('runs/orphans')
local activity = require('runs/activity')

-- With no ticker, the run of a dead caller would keep all later ones out. But a lease also runs out while Redis is
-- down, so the client first gives the living time to renew theirs, and then asks again with `reap`.
local function lapsed_callers()
  local names = {}
  for _, name in ipairs(call('ZRANGEBYSCORE', P .. 'leases', '-inf', now, 'LIMIT', 0, SHARED.BATCH)) do
    local run = orphans.waiting_under(name) or select(2, require('runs/leases').work_in(name, 0))
    if run and run.caller then names[#names + 1] = name end
  end
  return names
end

local function is_taken(state, slot)
  if state.spent and state.spent[1] < slot and slot < state.spent[2] then return true end
  return slot <= (state.claimed or 0) and slot < (state.next or math.huge)
end

local function advance(state)
  state.claimed = request.slot
  if request.slot < (state.next or 0) then return due_set.set_next(state, { at = state.next, due = state.due }) end
  due_set.set_next(state, request.following or NONE)
  if not state.next then activity.review(state) end
end

return require('core/transaction')(function()
  local state, slot = require('core/records').schedule(request.id), request.slot
  if not (state and state.rev == request.rev) or state.paused or now < slot or now > slot + policy(state).deadline then
    return { status = 'stale' }
  end
  local id = require('core/run_ids').make(request.id, string.format('%d', slot))
  local earlier = require('history/history').find(id)
  if earlier or is_taken(state, slot) then return { status = 'taken', run = earlier } end
  if state.next ~= request.seen or require('core/owners').at_limit(state) then return { status = 'stale' } end
  for _, lapsed in ipairs((activity.is_busy(state) or policy(state).lock) and lapsed_callers() or NONE) do
    if not request.reap then return { status = 'lapsed' } end
    require('runs/lapses').expire(lapsed, 1)
  end

  if request.gap then require('history/gaps').record_missed(state, request.gap) end
  if not policy(state).alert_after then call('ZADD', P .. 'watched', 'NX', request.overdue_at, request.id) end
  local run = require('runs/admission').admit({ id = id, slot = slot, caller = request.holder }, state, turns.overlap(state))
  advance(state)
  local reply = run.caller and require('runs/external').attend(run) or { run = run }
  reply.status = 'claimed'
  return reply
end)
