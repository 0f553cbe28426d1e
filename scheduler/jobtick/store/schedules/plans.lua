-- Makes the runs of a plan from model/planner.py, and moves the schedule on to the plan's next slot.
local records, run_ids = require('core/records'), require('core/run_ids')
local admission, turns, due_set = require('runs/admission'), require('runs/turns'), require('schedules/due_set')
local plans = {}

-- `tell` is given each run and each entry for slots that became none. `first_id` is the first run's, if it is known.
function plans.apply(state, plan, tell, first_id)
  local overlap = turns.overlap(state)
  if policy(state).missed == 'all' and overlap ~= 'allow' then overlap = 'all' end
  if plan.gap then tell(require('history/gaps').record_missed(state, plan.gap)) end
  for place, slot in ipairs(plan.runs) do
    if require('core/owners').at_limit(state) then return due_set.set_next(state, slot) end
    local id = place == 1 and first_id or run_ids.make(state.schedule, slot.nominal or slot.at)
    -- A slot that has run where other days off had put it does not run again.
    local earlier = (slot.nominal and require('history/history').find or records.run)(id)
    if not earlier or earlier.slot == slot.at then
      tell(admission.admit({ id = id, slot = slot.at, due = slot.due, nominal = slot.nominal }, state, overlap))
    end
  end
  local following = plan.next or NONE
  if state.spent and (following.at or math.huge) >= state.spent[2] then state.spent = nil end
  due_set.set_next(state, following)
  if not state.next then require('runs/activity').review(state) end
end

return plans
