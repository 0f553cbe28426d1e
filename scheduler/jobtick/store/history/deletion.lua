-- How a run leaves the history.
local staging, records, history = require('core/staging'), require('core/records'), require('history/history')
local definitions = require('schedules/definitions')
local deletion = {}

-- Takes it out of the indexes. Its record stays, for a retry or to be deleted.
function deletion.take_out(run, owner)
  staging.write('ZREM', history.key(run, 'history', run.state), run.id)
  staging.write('ZREM', history.key(run, run.kept_until and 'expiry' or 'counted', run.state), run.id)
  staging.write('ZREM', P .. 'timeline:' .. run.state, run.id)
  if run.printed and run.size then call('ZREM', require('history/room').printed_key(run), run.id) end
  if run.detail then require('history/unresolved').release(run, owner) end
  if run.size then require('core/owners').add(owner, 'bytes', -run.size) end
  run.kept_until, run.size = nil, nil
end

-- Deletes a run that is in no index, with all that hangs on it.
function deletion.delete(run, owner)
  definitions.release(run, owner)
  for _, try in ipairs(run.tries or NONE) do
    if try.rev then definitions.release(try, owner) end
  end
  if run.logged then require('runs/output').delete(run) end
  if run.result or run.upstream then require('runs/results').delete(run) end
  if run.steps then require('steps/steps').forget(run) end
  if run.key then require('runs/keys').leave_outline(run, owner) end
  if run.unresolved then require('runs/failures').remove(run, owner) end
  records.delete_run(run)
end

-- For a run that the history no longer keeps.
function deletion.drop(run, owner)
  deletion.take_out(run, owner)
  history.note_gone(owner, run.state, run.ended)
  local failures = run.unresolved and require('runs/failures')
  if failures then failures.count_as_dropped(run, owner) end
  deletion.delete(run, owner)
  if failures then failures.review(owner) end
  records.save_owner(owner)
end

-- Deletes a run of an owner that has been removed. What became of the last 100 can be read for a day.
function deletion.leave_trace(run, owner)
  local key = records.key(run, 'removed')
  if call('LPUSH', key, encode(run)) > 100 then call('RPOP', key) end
  call('EXPIRE', key, 86400)
  deletion.delete(run, owner)
end

return deletion
