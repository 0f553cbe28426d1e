-- Makes a manual run of a schedule, now.
-- Takes:   id, by; token, for the run's id; force, to ignore the overlap policy
-- Answers: as `results.describe` has it, the run or the entry that records its skip; nothing if there is no such
--          schedule; or `external`
local results = require('runs/results')

return require('core/transaction')(function()
  local state = require('core/records').schedule(request.id)
  if not state then return {} end
  if policy(state).external then return { external = true } end
  local id = require('core/run_ids').make(request.id, now .. '-' .. request.token, 25)
  local overlap = request.force and 'allow' or require('runs/turns').overlap(state)
  local run = require('runs/admission').admit({ id = id, slot = now, origin = 'trigger', unheld = state.paused }, state, overlap)
  if state.follow then
    local latest = {}
    for _, followed in ipairs(state.follow.ids) do latest[followed] = results.last({ schedule = followed }) end
    results.give_upstream(run, latest)
  end
  require('monitoring/audit').add('triggered', state, nil, run.id)
  return results.describe(run)
end)
