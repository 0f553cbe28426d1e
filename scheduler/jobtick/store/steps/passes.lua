-- A pass goes through the places of a gather in bounded steps, and counts them anew. On the way it makes the children
-- that have yet to be made. After a retry it runs again those that are undone, and for a parent that is to stop it
-- cancels them. The gather's `next` is the place that it has come to, and `made` the last that any pass has made.
local staging, records, children = require('core/staging'), require('core/records'), require('steps/children')
local passes = {}

-- For the whole script.
local room = 2 * SHARED.BATCH
-- How many parents a keyed run tells of its end. Any others look again each second.
local MOST_WATCHERS = 100

function passes.start(step)
  step.next, step.counts = step.first, {}
end

-- Whether the run cannot end before this parent has.
local function waits_for(run, parent)
  local found, seen = { parent }, { [parent] = true }
  for _, each in ipairs(found) do
    if each == run then return true end
    for _, link in ipairs({ each, unpack(each.watchers or NONE) }) do
      local above = #found < 1000 and records.run(link.parent)
      if above and not seen[above] and above.state == 'waiting' then found[#found + 1], seen[above] = above, true end
    end
  end
end

-- Answers false if it has too many.
local function watch(run, parent, place)
  if not run.rev or (run.parent == parent.id and run.place == place) then return true end
  local watchers = run.watchers or {}
  for _, each in ipairs(watchers) do
    if each.parent == parent.id and each.place == place then return true end
  end
  if watchers[MOST_WATCHERS] then return not SHARED.ACTIVE[run.state] end
  watchers[#watchers + 1] = { parent = parent.id, place = place }
  run.watchers = watchers
  records.save_run(run)
  return true
end

local function run_again(run)
  if SHARED.ACTIVE[run.state] or not run.rev or run.resolved or run.state == 'succeeded' or run.state == 'skipped' then return end
  room = room - 1
  require('runs/retries').start_afresh(run, records.owner(run))
end

-- Answers the run that does the work of a call, if there is one. `again`: its place has had a run that is undone.
local function run_for(parent, step, place, again, new_revision)
  local text = staging.get('calls:' .. parent.id, children.field(place))
  if not text then return nil end
  local cut = string.find(text, '\n', 1, true)
  local order, definition = decode(string.sub(text, 1, cut - 1)), string.sub(text, cut + 1)
  local run = again and not order.key and records.run(again)
  if not run then
    local add = require('runs/enqueueing').add
    local from = { trace = step.trace, maker = parent.id, policy = parent.policy,
      child = { parent = parent.id, place = place, level = (parent.level or 0) + 1, under = parent.schedule or parent.under } }
    local held
    run, held = add(order, definition, new_revision(), from)
    if held and SHARED.ACTIVE[run.state] and waits_for(run, parent) then
      local reason = 'its key is held by run ' .. run.id .. ', which waits for it'
      order.key = nil
      run = add(order, definition, new_revision(), from)
      require('runs/cancelling').end_waiting(run, records.owner(run), 'cancelled', reason)
      return run
    end
  end
  if again then run_again(run) end
  return run
end

local function write_off(parent, place, id)
  staging.set('children:' .. parent.id, children.field(place), 'cancelled ' .. id)
  return 'cancelled'
end

-- Answers the place's standing, or nil if it has to be visited again later.
local function visit(parent, step, place, new_revision)
  local standing, id
  if place <= step.made then standing, id = children.entry(parent, place) end
  if place > step.made or (step.redo and children.UNDONE[standing]) then
    local run = run_for(parent, step, place, id, new_revision)
    if not run then return write_off(parent, place, id or '') end
    return watch(run, parent, place) and children.set(parent, step, place, run) or nil
  end
  if standing and standing ~= 'active' then return standing end
  local run = records.run(id)
  if not run then return write_off(parent, place, id or '') end
  if parent.stop and SHARED.ACTIVE[run.state] then
    if run.parent ~= parent.id then return write_off(parent, place, id) end
    room = room - 1
    require('runs/cancelling').cancel(run, 'its parent, run ' .. parent.id .. ', was cancelled')
    return (children.entry(parent, place))
  end
  return children.set(parent, step, place, run)
end

local function read_ahead(parent, step, last)
  local fields, read_ahead = {}, require('core/read_ahead')
  for place = step.next, last do fields[#fields + 1] = children.field(place) end
  if step.next <= step.made then read_ahead.fields('children:' .. parent.id, fields) end
  if last > step.made then read_ahead.fields('calls:' .. parent.id, fields) end
end

local function revisions(count)
  local next_free, left = 0, 0
  return function()
    if left == 0 then next_free, left = require('schedules/definitions').new_revision(count), count end
    next_free, left = next_free + 1, left - 1
    return next_free - 1
  end
end

-- Answers when it can go on, unless it is over.
function passes.advance(parent, step)
  local last = parent.stop and step.made or step.first + step.size - 1
  local count = math.min(last - step.next + 1, room)
  if count > 0 then read_ahead(parent, step, step.next + count - 1) end
  local new_revision = revisions(count)
  while step.next <= last do
    if room <= 0 or staging.is_spent() then return now end
    room = room - 1
    local standing = visit(parent, step, step.next, new_revision)
    if not standing then return now + 1000 end
    children.count(step, standing, 1)
    step.made, step.next = math.max(step.made, step.next), step.next + 1
  end
  step.next, step.redo = nil, nil
end

-- For a repair: looks at some of the places that are not done. Answers whether one waits for a run that is not active.
function passes.finds_a_gap(parent, step)
  local found = call('HSCAN', P .. 'calls:' .. parent.id, step.checked or 0, 'COUNT', 20)
  local is_empty = not (step.checked or found[2][1]) and found[1] == '0'
  if step.checked or found[1] ~= '0' then
    step.checked = found[1] ~= '0' and found[1] or nil
    records.save_run(parent)
  end
  for index = 1, math.min(#found[2], 2 * SHARED.BATCH), 2 do
    local place = tonumber(found[2][index])
    if place >= step.first and place <= step.made then
      local standing, id = children.entry(parent, place)
      if not standing or (standing == 'active' and not SHARED.ACTIVE[(records.run(id) or NONE).state or '']) then return true end
    end
  end
  return is_empty
end

return passes
