-- One step through the runs that are running, waiting, retrying or queued.
-- Takes:   state, most, and the `cursor` of the step before; any `names` of schedules and tasks, a `tag` and a `queue`;
--          `wait`, for the runs in one of that queue's counts; `due_by`, to leave out runs that are delayed beyond that
-- Answers: ids, and a `cursor` if there may be more
local records = require('core/records')

local STEP = 300
local reply, cursor, named = { ids = {} }, request.cursor, {}
local own_name = require('declarations/entries').own_name
for _, name in ipairs(request.names or NONE) do named[name] = true end

local function has_named_alias(task)
  for _, alias in ipairs((require('declarations/entries').of(task) or NONE).aliases or NONE) do
    if named[alias] then return true end
  end
end

local function is_wanted(of)
  if request.names and not (named[of.schedule or of.task] or (of.task and has_named_alias(of.task))) then return false end
  return not request.tag or (of.schedule and call('SISMEMBER', P .. 'tag:' .. request.tag, of.schedule) == 1)
end

local function add(ids)
  require('core/read_ahead').fields('runs', ids)
  for _, id in ipairs(ids) do
    local run = records.run(id)
    local on_queue = run and (not request.queue or (not run.caller and (policy(run).queue or prefix) == request.queue))
    if on_queue and run.state == request.state and is_wanted(run)
      and (not request.wait or require('queue/status').counted_under(run) == request.wait) then
      table.insert(reply.ids, id)
    end
  end
end

-- The owners that may have queued runs, numbered from 0.
local function owner_at(place)
  if request.names then
    local name = request.names[math.floor(place / 2) + 1]
    return name and (place % 2 == 0 and { schedule = name } or { task = own_name(name) })
  end
  local schedule = call('ZRANGE', P .. 'busy', place, place)[1]
  if schedule then return { schedule = schedule } end
  place = place - call('ZCARD', P .. 'busy')
  local task = call('ZRANGE', P .. 'tasks', place, place)[1]
  return task and { task = task }
end

local function add_queued(place, first)
  local room = STEP
  while room > 0 and #reply.ids < request.most do
    local owner, size, full = owner_at(place), math.min(room, request.most), false
    if not owner then return nil end
    for _, set in ipairs(is_wanted(owner) and { 'active', 'waiting' } or NONE) do
      local key = records.key(owner, set)
      local last = math.min(first + size, call('ZCOUNT', key, '-inf', request.due_by or '+inf')) - 1
      local ids = last >= first and call('ZRANGE', key, first, last) or NONE
      add(ids)
      room, full = room - #ids, full or #ids == size
    end
    room = room - 1
    if full then first = first + size else place, first = place + 1, 0 end
  end
  return { place, first }
end

if request.state == 'running' then
  local found, ids = call('HSCAN', P .. 'held', cursor or 0, 'COUNT', STEP), {}
  for index = 2, #found[2], 2 do ids[#ids + 1] = found[2][index] end
  add(ids)
  reply.cursor = found[1] ~= '0' and found[1] or nil
elseif request.state ~= 'queued' then
  local first, key = cursor or 0, require('queue/placement').place_of({ state = request.state })
  local ids = call('ZRANGE', P .. key, first, first + STEP / 3 - 1) -- their records can be large
  add(ids)
  reply.cursor = #ids == STEP / 3 and first + #ids or nil
else
  reply.cursor = add_queued(unpack(cursor or { 0, 0 }))
end
return encode(reply)
