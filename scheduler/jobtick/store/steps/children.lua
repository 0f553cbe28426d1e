-- What a parent knows of its children. Each call that it has gathered has a place, numbered from 1 through all its
-- gathers, and three hashes have a field for each place:
--   calls:RUN      its order and then its definition, for as long as it may have to be run again
--   children:RUN   'STANDING ID'. A standing is 'active', 'succeeded', 'skipped', 'dismissed', 'failed' or 'cancelled'
--   gathered:RUN   the name of its task, a tab and its result, which is empty if it is not known. None has no field
-- So a parent needs nothing of the history. A child names its `parent` and its `place`. A run that held a call's key
-- is no child, and names those that wait for it in `watchers`.
local staging, records = require('core/staging'), require('core/records')
local children = {}

children.UNDONE = { failed = true, cancelled = true }
local DONE = { succeeded = true, skipped = true, dismissed = true }

function children.field(place)
  return string.format('%d', place)
end

-- The standing and the id at a place, if its call has been made.
function children.entry(parent, place)
  return string.match(staging.get('children:' .. parent.id, children.field(place)) or '', '^(%a+) (.*)$')
end

function children.count(step, standing, change)
  local count = (step.counts[standing] or 0) + change
  step.counts[standing] = count > 0 and count or nil
end

local function standing_of(run)
  if SHARED.ACTIVE[run.state] then return 'active' end
  if run.resolved then return run.resolved == 'dismissed' and 'dismissed' or 'succeeded' end
  return run.state == 'missed' and 'cancelled' or run.state
end

-- `result` is that of a child's attempt that has just succeeded, and is empty for None.
local function keep_result(parent, step, field, run, result)
  result = result or (run.result and staging.get('results', run.id))
  if result == '' or parent.state == 'succeeded' then return end
  local bytes = result and (step.bytes or 0) + #result
  if bytes and bytes <= SHARED.MOST_GATHERED_BYTES then step.bytes = bytes else result = '' end
  staging.set('gathered:' .. parent.id, field, run.task .. '\t' .. result)
end

-- Puts a run at a place, as it stands now. Answers that standing. The caller sees to the counts.
function children.set(parent, step, place, run, result)
  local standing, field = standing_of(run), children.field(place)
  staging.set('children:' .. parent.id, field, standing .. ' ' .. run.id)
  if DONE[standing] then staging.set('calls:' .. parent.id, field, false) end
  if standing == 'succeeded' then keep_result(parent, step, field, run, result) end
  return standing
end

local function gather_with(parent, place)
  for number = #(parent.steps or NONE), 1, -1 do
    local step = parent.steps[number]
    if step.first and step.first <= place and place < step.first + step.size then return step end
  end
end

-- For a batch of reports: reads the entries of those runs that are children.
function children.read_ahead(ids)
  local places = {}
  for _, id in ipairs(ids) do
    local run = records.run(id)
    if run and run.parent then
      places[run.parent] = places[run.parent] or {}
      table.insert(places[run.parent], children.field(run.place))
    end
  end
  for parent, fields in pairs(places) do require('core/read_ahead').fields('children:' .. parent, fields) end
end

local function tell(link, run, result)
  local parent, place = records.run(link.parent), link.place
  local step = parent and gather_with(parent, place)
  if not step then return end
  local before, id = children.entry(parent, place)
  if id ~= run.id or DONE[before] then return end
  local standing = children.set(parent, step, place, run, result)
  records.save_run(parent)
  if step.next and place >= step.next then return end -- a pass will count it
  children.count(step, before, -1)
  children.count(step, standing, 1)
  if parent.state == 'waiting' and parent.steps[parent.step] == step and not (step.next or step.counts.active) then
    require('steps/suspension').go_on_and_review(parent)
  end
end

-- For a run that has a `parent` or `watchers`, when it has ended, is retried or is resolved.
function children.note(run, result)
  if run.parent then tell(run, run, result) end
  for _, watcher in ipairs(run.watchers or NONE) do tell(watcher, run, result) end
end

return children
