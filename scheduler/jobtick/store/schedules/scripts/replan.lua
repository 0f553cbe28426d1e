-- Moves next slots that were worked out by other rules, or by a clock that was fast.
-- Takes:   changes (id, rev, seen; at, due and nominal, unless no slot is left; after a step in the clock, `rewound`, and any
--          `spent` and `created`; or in place of a slot, `calendar` with any new time at which it `ends`); `checked`, at the end of a pass
-- Answers: a chore for each
local staging, due_set = require('core/staging'), require('schedules/due_set')

local function forget_the_future(state)
  state.success, state.fresh = state.success and math.min(state.success, now), state.fresh and math.min(state.fresh, now)
  for kind, slot in pairs(state.troubled or NONE) do state.troubled[kind] = math.min(slot, now) end
  due_set.watch_afresh(state)
end

local function move_calendar_end(state, time)
  local old, new = state.policy, {}
  for name, value in pairs(policy(state)) do new[name] = value end
  new.calendar_ends = time
  state.policy = next(new) and new
  require('core/records').save_owner(state)
  require('schedules/calendars').index(state, old)
end

return require('core/transaction')(function()
  staging.go_on_when_full()
  local chores = {}
  for _, change in ipairs(request.changes) do
    local state = require('core/records').schedule(change.id)
    if state and state.rev == change.rev and change.calendar then
      move_calendar_end(state, change.calendar.ends)
    elseif state and state.rev == change.rev and state.next == change.seen then
      state.spent, state.created = change.spent or state.spent, change.created or state.created
      due_set.set_next(state, change)
      require('schedules/change_log').note(change.id)
      if change.rewound then forget_the_future(state) end
      if not state.next then require('runs/activity').review(state) end
      chores[#chores + 1] = { what = 'replanned', name = change.id }
    end
  end
  if request.checked then staging.set('meta', 'checked', request.checked) end
  return { chores = chores, more = false }
end)
