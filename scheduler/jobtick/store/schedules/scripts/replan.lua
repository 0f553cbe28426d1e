-- Moves next slots that were worked out by other rules, or by a clock that was fast.
-- Takes:   changes (id, rev, seen; at, due and nominal, unless no slot is left; after a step in the clock, `rewound`, and any
--          `spent` and `created`); `checked`, at the end of a pass
-- Answers: a chore for each
--@include transaction
--@include staging
--@include records
--@include due_set
--@include turns

local function forget_the_future(id, state)
  state.success, state.fresh = state.success and math.min(state.success, now), state.fresh and math.min(state.fresh, now)
  for kind, slot in pairs(state.troubled or NO_POLICY) do state.troubled[kind] = math.min(slot, now) end
  watch_afresh(id, state)
end

return transact(function()
  go_on_when_full()
  local chores = {}
  for _, change in ipairs(request.changes) do
    local id, state = change.id, load_schedule(change.id)
    if state and state.rev == change.rev and state.next == change.seen then
      state.spent, state.created = change.spent or state.spent, change.created or state.created
      set_next(id, state, change.at, change.due, change.nominal)
      if change.rewound then forget_the_future(id, state) end
      if not state.next then review_schedule(id, state) end
      chores[#chores + 1] = { what = 'replanned', schedule = id }
    end
  end
  if request.checked then stage('meta', 'checked', request.checked) end
  return { chores = chores, more = false }
end)
