-- Finds some active runs, with a bounded amount of work, by looking in each place where one can be.
-- Takes:   most; any `state`, `tag`, and stored `ids` of the schedules and tasks that are meant
-- Answers: ids; `cut` if it did not look everywhere
--@include records
--@include tags

local MOST_WORK = 800
local found, seen, owners, room, cut = {}, {}, nil, MOST_WORK, false
local with_queued = (request.state or STATE.queued) == STATE.queued

local function has_room()
  room = room - 1
  cut = cut or room < 0 or #found >= request.most
  return not cut
end

local function each_in(key, visit)
  if seen[key] or not has_room() then return end
  seen[key] = true
  for _, member in ipairs(call('ZRANGE', key, 0, room)) do
    if not has_room() then return end
    visit(member)
  end
end

local function each_field(hash, visit)
  local cursor = '0'
  repeat
    local step = call('HSCAN', P .. hash, cursor, 'COUNT', 100)
    for index = 1, #step[2], 2 do
      if not has_room() then return end
      visit(step[2][index], step[2][index + 1])
    end
    cursor = step[1]
  until cursor == '0' or not has_room()
end

-- A member is a run's id, or words such as 'rate KEY'. Runs that wait behind this one are in no other place.
local function consider(member)
  local kind, name = string.match(member, '^(%S+) (.*)$')
  if (kind == 'lock' or kind == 'rate') and with_queued then return each_in(line_of(kind, name), consider) end
  local id = kind == 'exec' and name or not kind and member
  if not id or seen[id] then return end
  local text = call('HGET', P .. 'runs', id)
  local run = parse_run(id, text)
  seen[id], room = true, room - math.floor(#(text or '') / 2000)
  if not (run and is_active(run)) or (owners and not owners[run.schedule]) then return end
  if request.tag and not has_tag(state_of(run), request.tag) then return end
  if run.state == (request.state or run.state) then found[#found + 1] = id end
  if not with_queued then return end
  if run.successor then consider(run.successor) end
  if not is_task(run.schedule) then each_in(P .. 'waiting:' .. run.schedule, consider) end
end

local function look_at_running()
  each_field('held', function(_, work) consider(work) end)
end

local function look_everywhere()
  if (request.state or STATE.running) == STATE.running then look_at_running() end
  if request.state == STATE.running then return end
  if with_queued then
    each_in(P .. 'busy_queues', function(queue) each_in(P .. 'queued:' .. queue, consider) end)
    each_field('locks', function(name) consider('lock ' .. name) end)
    each_in(P .. 'offers', consider)
    each_in(P .. 'leases', function(name) if string.sub(name, 1, 5) == 'exec ' then consider(name) end end)
  end
  each_in(P .. 'timers', consider)
  if request.state == STATE.queued then look_at_running() end
end

if request.ids then
  owners = {}
  for _, id in ipairs(request.ids) do owners[id] = true end
  if not request.state then
    look_at_running()
    room, cut = MOST_WORK, false
  end
  for _, id in ipairs(request.ids) do
    if call('EXISTS', P .. 'active:' .. id) == 1 then each_in(P .. 'active:' .. id, consider) end
  end
  if not cut or with_queued then return encode({ ids = found, cut = cut }) end
  room, cut = MOST_WORK, false -- a long backlog hides the few that run or retry
end
look_everywhere()
return encode({ ids = found, cut = cut })
