-- An external run never enters an RQ queue: its caller, a `jobtick exec`, asks until it may start. During an attempt
-- the caller is a holder like any other. Before and between attempts the run has a lease of its own, 'exec RUN'.
-- The caller fires the run's own timers too, so that it needs no ticker.
local records, leases, limits = require('core/records'), require('runs/leases'), require('queue/limits')
local external = {}

local function start_if_ready(run)
  if run.state == 'retrying' and (run.retry_at or now) <= now then require('runs/retries').end_backoff(run) end
  if run.state ~= 'queued' then return end
  if run.expires and now > run.expires then return require('runs/cancelling').miss_deadline(run) end
  if run.wait == 'rate' then limits.recheck('rate', policy(run).rate_key) end
  limits.move_on()
  if not run.wait then require('runs/attempts').start(run, run.caller, 0, request.lease) end
end

-- Moves the run on, and answers where it stands.
function external.attend(run)
  start_if_ready(run)
  if run.state == 'running' then
    leases.extend(run.caller, request.lease)
    leases.give_up('exec ' .. run.id)
  else
    if SHARED.ACTIVE[run.state] then leases.extend('exec ' .. run.id, request.lease) end
    leases.give_up(run.caller)
  end
  local success = records.owner(run).success
  return { run = run, last_success = success and math.min(success, run.slot) }
end

return external
