-- How the history keeps unresolved failures: whatever their age and the counts, with all that a retry needs.
-- Their output, tracebacks and earlier attempts are their detail, which the oldest shed once an owner's takes too many
-- bytes. `detailed:ID` has those that still have some, by when they ended.
local records, owners = require('core/records'), require('core/owners')
local unresolved = {}

-- About what an attempt takes beside its texts, and so does an entry in `detailed`.
local ENTRY = 120
-- What one script should not take on is left for a ticker.
local steps_left = 2 * SHARED.BATCH

function unresolved.detailed_key(owner)
  return records.key(owner, 'detailed')
end

local function look_again(owner)
  require('history/aging').look_at(owner, 'failed', now)
end

function unresolved.weigh(run, owner)
  local size = run.printed or 0
  for number, try in ipairs(run.tries or NONE) do
    size = size + #(try.traceback or '') + (try.worker and number < #run.tries and ENTRY + #(try.error or '') or 0)
  end
  run.detail = size > 0 and size + ENTRY or nil
  owners.add(owner, 'detail', run.detail or 0)
  if (owner.detail or 0) > SHARED.MOST_DETAIL_BYTES then look_again(owner) end
end

function unresolved.index(run)
  if run.detail then call('ZADD', unresolved.detailed_key(run), run.ended, run.id) end
end

-- For a run whose detail is no longer to count.
function unresolved.release(run, owner)
  if not run.detail then return end
  call('ZREM', unresolved.detailed_key(run), run.id)
  owners.add(owner, 'detail', -run.detail)
  run.detail = nil
end

-- An earlier attempt leaves an empty place, so that no number is used twice.
local function shed(run, owner)
  unresolved.release(run, owner)
  if run.logged then require('runs/output').drop(run) end
  local last, cause = run.tries[#run.tries], nil
  for number, try in ipairs(run.tries) do
    cause = try.error or cause
    if try ~= last then run.tries[number] = { rev = try.rev } end
  end
  last.error, last.traceback = cause, nil
  records.save_run(run)
end

-- The latest failure keeps its detail, however large.
function unresolved.trim(owner)
  local key = unresolved.detailed_key(owner)
  while (owner.detail or 0) > SHARED.MOST_DETAIL_BYTES do
    if steps_left == 0 then return look_again(owner) end
    steps_left = steps_left - 1
    records.save_owner(owner)
    local ids = call('ZRANGE', key, 0, 1)
    local run = records.run(ids[1])
    if not ids[2] then
      owner.detail = run and run.detail -- any more was that of records which are lost
      return
    end
    if run and run.detail then shed(run, owner) else call('ZREM', key, ids[1]) end
  end
end

-- Beyond the bound, the oldest that is not being retried makes way.
local function drop_oldest(owner)
  for _, id in ipairs(call('ZRANGE', require('runs/failures').key(owner), 0, 9)) do
    local run = owner.failures > SHARED.MOST_UNRESOLVED and records.run(id)
    if run and run.unresolved and run.ended then
      require('monitoring/stats').add('dropped:runs', 1)
      require('history/deletion').drop(run, owner)
    end
  end
end

function unresolved.add(run, owner)
  unresolved.weigh(run, owner)
  unresolved.index(run)
  unresolved.trim(owner)
  if (owner.failures or 0) > SHARED.MOST_UNRESOLVED then drop_oldest(owner) end
end

return unresolved
