-- What tasks have returned, and what those who wait for a run are told.
local staging, records = require('core/staging'), require('core/records')
local results = {}

local function last_field(owner)
  return owner.task and 'task:last ' .. owner.task or 'last ' .. owner.schedule
end

-- The result of an owner's latest success, or false.
function results.last(owner)
  return staging.get('results', last_field(owner))
end

function results.set_last(owner, text)
  staging.set('results', last_field(owner), text or false)
  owner.has_result = text and true or nil
end

-- For a success, before its owner's `success` moves. With no text it has no result.
function results.save(run, owner, text)
  if text then
    run.result = #text
    staging.set('results', run.id, text)
  end
  if run.slot >= (owner.success or 0) and not owner.removed then results.set_last(owner, text) end
end

-- `texts` has a result, or false, for each schedule that the run follows.
function results.give_upstream(run, texts)
  if not run.rev then return end
  run.upstream = true
  staging.set('results', 'upstream ' .. run.id, encode(texts))
end

function results.upstream(run)
  return run.upstream and staging.get('results', 'upstream ' .. run.id) or nil
end

function results.delete(run)
  if run.result then staging.set('results', run.id, false) end
  if run.upstream then staging.set('results', 'upstream ' .. run.id, false) end
end

-- A run with all that a client shows of it.
function results.describe(run)
  local status = require('queue/status')
  return { run = run, wait = status.wait_of(run), queue = status.queue_of(run),
    definition = run.rev and require('schedules/definitions').of(run, records.owner(run)),
    result = run.result and staging.get('results', run.id) or nil }
end

-- Clients block on this list. It has a copy, since the history may keep none.
function results.tell_waiters(run)
  run.awaited = nil
  staging.after_commit('LPUSH', P .. 'ended:' .. run.id, encode(results.describe(run)))
  staging.write('ZADD', P .. 'expiring', now + 60000, 'list ended:' .. run.id)
end

return results
