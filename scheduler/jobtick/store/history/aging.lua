-- The runs that their age keeps, each until its `kept_until`. Beyond a bound, those that are next to go are dropped
-- early. An owner's set has one entry in `expiring`, 'history STATE LABEL', for when a ticker should look at it.
local staging, records, history = require('core/staging'), require('core/records'), require('history/history')
local aging = {}

-- For each owner and ending: how many runs are kept by age, and how many of those by an enqueued run's default.
local MOST_KEPT, MOST_BY_DEFAULT = SHARED.MOST_KEPT, 10000
-- What one script should not take on is left for a ticker.
local drops_left = 2 * SHARED.BATCH
local added = {}

local function by_default(run)
  return run.task and not policy(run).keep_for
end

function aging.look_at(owner, ending, time)
  call('ZADD', P .. 'expiring', 'LT', time, 'history ' .. ending .. ' ' .. require('core/owners').label(owner))
end

-- Drops up to `most` runs from the head of a set, for as long as `may_go` allows.
function aging.drop_first(owner, ending, most, may_go)
  local key, deletion = history.key(owner, 'expiry', ending), require('history/deletion')
  if most > drops_left then aging.look_at(owner, ending, now) end
  local ids = drops_left > 0 and call('ZRANGE', key, 0, math.min(most, drops_left) - 1) or NONE
  require('core/read_ahead').fields('runs', ids)
  for _, id in ipairs(ids) do
    local run = records.run(id)
    if not (run and run.kept_until and run.state == ending) then
      call('ZREM', key, id)
    elseif may_go and not may_go(run) then
      return
    else
      if run.kept_until > now then require('monitoring/stats').add('dropped:runs', 1) end
      deletion.drop(run, owner)
    end
    drops_left = drops_left - 1
  end
  return ids[1]
end

-- `crowded` says that the set may have too many runs that gave no `keep_for`. Answers the size that it had.
function aging.trim(owner, ending, crowded)
  local key = history.key(owner, 'expiry', ending)
  local size = call('ZCARD', key)
  if size > MOST_KEPT then
    aging.drop_first(owner, ending, size - MOST_KEPT)
  elseif crowded and size > MOST_BY_DEFAULT then
    local excess = call('ZCOUNT', key, '-inf', now + SHARED.DAY) - MOST_BY_DEFAULT
    if excess > 0 then aging.drop_first(owner, ending, excess, by_default) end
  end
  if (owner.bytes or 0) > SHARED.MOST_TASK_BYTES then require('history/room').make(owner) end
  return size
end

local function trim_each()
  for key, set in pairs(added) do
    added[key] = nil
    if aging.trim(set.owner, set.ending, set.crowded) > 0 then aging.look_at(set.owner, set.ending, set.first) end
  end
end

-- Keeps a run that no count keeps, or drops it if it is too old. Its age counts from its end, or else from `since`.
function aging.add(run, owner, since, least_age)
  local age = math.max(select(2, history.rule(run, owner)), least_age or 0)
  local kept_until, key = (since or run.ended) + age, history.key(run, 'expiry', run.state)
  if age == 0 or kept_until <= now then return require('history/deletion').drop(run, owner) end
  run.kept_until = kept_until
  records.save_run(run)
  staging.write('ZADD', key, kept_until, run.id)
  local set = added[key] or { owner = owner, ending = run.state, first = kept_until }
  added[key], set.first, set.crowded = set, math.min(set.first, kept_until), set.crowded or by_default(run)
  staging.before_commit(trim_each)
end

-- For a ticker, when the set's entry in `expiring` has come up.
function aging.expire(owner, ending)
  local key = history.key(owner, 'expiry', ending)
  local due = call('ZCOUNT', key, '-inf', now)
  if due > 0 then aging.drop_first(owner, ending, due) end
  aging.trim(owner, ending, true)
  if owner.detail then require('history/unresolved').trim(owner) end
  local first = call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
  if first then aging.look_at(owner, ending, first) end
end

-- Adds about how many bytes an enqueued run takes to its task's.
function aging.weigh(run, task)
  local size = 400 + (run.weight or 0) + (run.result or 0) + (run.printed or 0) + #(run.reason or '')
  for _, try in ipairs(run.tries or NONE) do size = size + 120 + #(try.error or '') + #(try.traceback or '') end
  if run.steps then size = size + require('steps/steps').weight(run) end
  run.size, task.bytes = size, (task.bytes or 0) + size
  if run.printed then require('history/room').note_output(run) end
  if task.bytes > SHARED.MOST_TASK_BYTES then aging.look_at(task, run.state, now) end
end

return aging
