-- An external run is in no worker's queue: its caller, a `jobtick exec`, asks until it may start. During an attempt
-- the caller is a holder like any other. Before and between attempts the run has a lease of its own, 'exec RUN'.
-- The caller fires the run's own timers too, so that it needs no ticker.
local records, leases, lines = require('core/records'), require('runs/leases'), require('queue/lines')
local external = {}

local function start_if_ready(run)
  if run.state == 'retrying' and (run.retry_at or now) <= now then require('runs/retries').end_backoff(run) end
  if run.state ~= 'queued' then return end
  if run.expires and now > run.expires then return require('runs/cancelling').miss_deadline(run) end
  local line = lines.line_of(run)
  if not line then return end
  if lines.queue('').lapsed then
    lines.queue('').lapsed = nil
    lines.count(lines.queue(''))
  end
  if line.limit then require('queue/limits').recheck(line.limit) end
  if lines.move_on then lines.move_on() end
  require('runs/attempts').start(run, run.caller, 0, request.lease, line)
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
  return { run = run, wait = require('queue/status').wait_of(run), last_success = success and math.min(success, run.slot) }
end

return external
