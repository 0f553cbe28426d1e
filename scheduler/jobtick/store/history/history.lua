-- The history of ended runs, and its one rule: a run stays while it is among its owner's latest of that ending, up to
-- a count, and after that until it has reached an age.
--   history:STATE:ID   an owner's runs, by when they ended. `timeline:STATE` has those of all owners
--   counted:STATE:ID   those that the count keeps, oldest first
--   expiry:STATE:ID    those that their age keeps. See aging.lua
-- An unresolved failure is kept by neither, until it is resolved. See unresolved.lua.
-- A schedule's plain successes are in none of these, and have no records. See packs.lua.
local staging, records, stats = require('core/staging'), require('core/records'), require('monitoring/stats')
local history = {}

function history.key(of, index, ending)
  return records.key(of, index .. ':' .. ending)
end

-- The count and the age for a run. A schedule's are those of its present definition, and an enqueued run has its own.
function history.rule(run, owner)
  local rules = policy(run.task and run or owner)
  local count = run.state == 'succeeded' and rules.keep_succeeded or run.state == 'failed' and rules.keep_failed
  if run.task then return count or 0, rules.keep_for or count and 0 or SHARED.DAY end
  local default = run.state == 'succeeded' and DEFAULT.keep_succeeded or DEFAULT.keep_failed
  return count or (run.state == 'succeeded' and default or math.max(default, rules.keep_failed or 0)), rules.keep_for or 0
end

-- Any run that is on record.
function history.find(id)
  return id and (records.run(id) or (require('history/unpacking').find(id))) or nil
end

-- An owner's totals go on counting beyond what is kept.
function history.add_to_totals(owner, ending, slots)
  owner.totals = owner.totals or {}
  owner.totals[ending] = (owner.totals[ending] or 0) + slots
  if slots > 0 then stats.add(string.format('runs:%s:%d', ending, now / 3600000), slots) end
end

function history.index(run)
  records.save_run(run)
  staging.write('ZADD', history.key(run, 'history', run.state), run.ended, run.id)
  staging.write('ZADD', P .. 'timeline:' .. run.state, run.ended, run.id)
end

-- Notes that the history no longer has all that ended so by this time, so that a listing can say how far it is whole.
function history.note_gone(owner, ending, time)
  owner.gone = owner.gone or {}
  owner.gone[ending] = math.max(owner.gone[ending] or 0, time)
  local field = 'gone:' .. ending
  if time > (tonumber(staging.get('meta', field)) or 0) then staging.set('meta', field, time) end
end

-- Puts a listed run under the rule. Its age counts from its end, or else from `since`.
function history.keep(run, owner, since)
  local count = history.rule(run, owner)
  if run.task then require('history/aging').weigh(run, owner) end
  if count > 0 then return require('history/counting').add(run, owner, count) end
  require('history/aging').add(run, owner, since)
  if run.schedule then require('history/counting').trim(owner, run.state, 0) end
end

function history.add(run, owner)
  history.add_to_totals(owner, run.state, run.slots or 1)
  run.ended = now
  if owner.removed then return require('history/deletion').leave_trace(run, owner) end
  if run.state == 'succeeded' and run.schedule and require('history/packs').add(run, owner, history.rule(run, owner)) then return end
  history.index(run)
  if run.unresolved then require('history/unresolved').add(run, owner) else history.keep(run, owner) end
end

return history
