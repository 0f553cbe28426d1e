-- Takes the migration from format 1 a step further. Its place is kept in Redis, so any process can go on with it.
-- Meanwhile the format is SHARED.MIGRATING, which every other script, old or new, refuses.
-- Takes:   migrating (always true, for the prelude); `look`, to change nothing
-- Answers: the `format` that it found; `older`, the live tickers and workers that are in the way, and how many
--          other holders have `leases`; how many of `total` records are `done`; whether there is `more`
--@include transaction
--@include staging
--@include records
--@include failures
--@include history
--@include incidents
--@include lines
--@include queues
--@include shelves

local ROOM, PAGE = 500, 200
local room = ROOM

-- The runs at the head of a list, which loses them once their records have been written.
local function take_from_list(key)
  local ids, found = room > 0 and call('LRANGE', key, 0, room - 1) or {}, {}
  if ids[1] then after_commit('LPOP', key, #ids) end
  room = room - #ids
  for _, id in ipairs(ids) do found[#found + 1] = load_run(id) end
  return found
end

-- A lock's line was a list, and its runs had no tickets.
local function migrate_lock(name)
  check_soon('lock', name)
  for _, run in ipairs(take_from_list(P .. 'lock:' .. name)) do
    if run.wait == 'lock' and not run.ticket then enter_line_anew(run) end
  end
end

-- Any success used to resolve a task's incident, so what failed before the open one began stays resolved.
local function migrate_ended_run(run, state, incident)
  run.ended, run.weight = ended_at(run), #(read_field('retired', tostring(run.rev)) or '')
  for number = 1, run.logged and #run.tries or 0 do
    run.printed = plus(run.printed, #(read_field('logs', run.id .. ':' .. number) or ''))
  end
  if incident and run.state == STATE.failed and run.ended >= incident.since then add_failure(run, state) end
  shelve_enqueued(run, state)
end

-- A task's history was a schedule's: a list for each ending.
local function migrate_task(id, state)
  local incident = state.open and state.open[KIND.failed] and parse(read_field('incidents', KIND.failed .. ':' .. id))
  call('ZADD', P .. 'tasks', 0, id)
  call('ZREM', P .. 'forget', id)
  state.removed, state.policy, state.fresh, state.succeeded_last = nil, nil, nil, nil
  save_state(id, state)
  for _, ending in ipairs(SHARED.ENDINGS) do
    for _, run in ipairs(take_from_list(P .. ending .. ':' .. id)) do
      if not (run.shelf or is_active(run)) then migrate_ended_run(run, state, incident) end
    end
  end
  if not incident or room <= 0 then return end
  local first = load_run(incident.run)
  if first and is_active(first) and first.tries then
    first.ended = incident.since -- it is being retried
    add_failure(first, state)
    first.ended = nil
    save_run(first)
  elseif not first and not state.dropped then
    count_as_dropped({ id = incident.run }, state)
  end
  if state.failures or state.dropped then review_failures(id, state) end
end

-- A schedule's incident did not say which slot a success has to reach.
local function migrate_schedule(id, state)
  for _, kind in ipairs(SHARED.FAILING_KINDS) do
    local latest = state.open[kind] and load_run(call('LINDEX', P .. kind .. ':' .. id, 0))
    if latest then open_trouble(id, state, kind, latest.last or latest.slot) end
  end
  save_state(id, state)
end

-- Nothing said which schedules had lately had each kind of ending.
local function index_endings(id, state)
  for ending in pairs(state.totals or NO_POLICY) do
    local latest = load_run(call('LINDEX', P .. ending .. ':' .. id, 0))
    if latest then call('ZADD', latest_key(ending), 'GT', ended_at(latest), id) end
  end
end

local function migrate_state(id, text)
  local used = string.find(text, '"totals":', 1, true) or string.find(text, '"open":', 1, true)
  local state = (used or is_task(id)) and load_state(id)
  if state then index_endings(id, state) end
  if state and is_task(id) then migrate_task(id, state) elseif state and state.open then migrate_schedule(id, state) end
end

local STEPS = { locks = migrate_lock, queues = watch_queue, states = migrate_state }
local FOLLOWING = { locks = 'queues', queues = 'states' }

-- A page is gone over until it has nothing left to move, so a step that fails halfway loses nothing.
local function advance(place)
  local found = call('HSCAN', P .. place.hash, place.cursor, 'COUNT', PAGE)
  for index = 1, #found[2], 2 do
    STEPS[place.hash](found[2][index], found[2][index + 1])
  end
  if room < ROOM then return true end
  place.cursor, place.done = found[1], place.done + #found[2] / 2
  if place.cursor ~= '0' then return true end
  place.hash = FOLLOWING[place.hash]
  return place.hash ~= nil
end

local function older_processes()
  local older = {}
  for _, name in ipairs(call('ZRANGEBYSCORE', P .. 'alive', now, '+inf')) do
    local process = parse(read_field('processes', name))
    if process and process.role ~= 'watchdog' then older[#older + 1] = process end
  end
  return older
end

if format and format ~= SHARED.FORMAT and format ~= SHARED.OLD_FORMAT and format ~= SHARED.MIGRATING then
  return redis.error_reply('JOBTICK_FORMAT ' .. format)
end

return transact(function()
  needs_receipt = false
  if not format or format == SHARED.FORMAT then return { format = format or nil } end
  local place = format == SHARED.MIGRATING and parse(read_field('meta', 'migration')) or { hash = 'locks', cursor = '0', done = 0 }
  local reply = { format = format, total = 0, more = true }
  for hash in pairs(STEPS) do reply.total = reply.total + call('HLEN', P .. hash) end
  if format == SHARED.OLD_FORMAT then
    reply.older, reply.leases = older_processes(), call('ZCOUNT', P .. 'leases', now, '+inf')
    if not (request.look or reply.older[1] or reply.leases > 0) then
      call('DEL', P .. 'offers')
      stage('meta', 'format', SHARED.MIGRATING)
    end
  elseif not request.look then
    reply.more = advance(place)
    stage('meta', 'migration', reply.more and encode(place))
    if not reply.more then stage('meta', 'format', SHARED.FORMAT) end
  end
  reply.done = place.done
  return reply
end)
