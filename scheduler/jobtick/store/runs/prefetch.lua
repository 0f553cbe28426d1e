-- A process that has one attempt at a time may take brief runs in a batch, and start them one after another. Those after
-- the first are prefetched: Redis has them as running, though their code may never start. See child/prefetch.py.
local records, definitions = require('core/records'), require('schedules/definitions')
local prefetch, successes = {}, {}

-- Whether a run can be in a batch. It must lose nothing by a short wait, be free to start again, and not need the result
-- of the run before it. `brief` has tasks.
function prefetch.allows(run, brief)
  local rules = policy(run)
  if not brief[run.task or rules.task or run.schedule] or run.tries or run.expires or run.crowd or run.lacking
    or rules.lock or rules.rate_key or rules.min_duration or rules.max_duration or rules.attempts == 1 then
    return false
  end
  local owner = records.owner(run)
  local definition = definitions.of(run, owner)
  return not (owner.has_result or string.find(definition, '"keep_result":true', 1, true)
    or string.find(definition, '"ping_url":', 1, true))
end

-- A prefetched run starts only if all before it in its batch have succeeded, so its `last_success` counts those.
function prefetch.count_successes(run, work)
  local owner = records.owner(run)
  local latest = math.max(successes[owner] or 0, owner.success or 0)
  work.last_success, successes[owner] = latest > 0 and math.min(latest, run.slot) or nil, math.max(latest, run.slot)
end

-- For a run whose attempt has just been made. `position` is the one that it had in its line.
function prefetch.mark(run, batch, position)
  local try = run.tries[1]
  try.batch, try.position = batch, string.format('%d', position)
end

-- What becomes of a prefetched attempt whose process has gone, given the outcome for that process's work.
function prefetch.outcome_after_death(outcome)
  if outcome.unbegun then return { result = 'unstarted' } end
  return { result = 'interrupted', error = outcome.error } -- it may have begun, but nothing shows that it was the cause
end

return prefetch
