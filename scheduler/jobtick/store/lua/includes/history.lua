-- A schedule's history is one list for each kind of ending, so that no kind pushes out another. What is kept by age
-- is in shelves.lua.
--@include staging
--@include records
--@include deletion
--@include incidents
--@include shelves
--@include stats
--@rare shelve_scheduled

-- The same schedule and slot give the same id, in the characters that RQ allows.
local function run_id(id, ending)
  local words = string.gsub(string.match(string.sub(id, 1, 32), '[A-Za-z0-9].*') or 'run', '[^A-Za-z0-9]+', '-')
  if string.byte(words, -1) == 45 then words = string.sub(words, 1, -2) end -- a dash
  return words .. '-' .. string.sub(redis.sha1hex(P .. id), 1, 16) .. '-' .. ending
end

-- A schedule that is removed and made again can meet a slot whose run is still on record.
local function unused_id(id)
  while load_run(id) do id = id .. 'x' end
  return id
end

-- What became of a removed schedule's runs can be read for a day.
local function keep_for_a_day(run)
  local key = P .. 'removed:' .. run.schedule
  if call('LPUSH', key, encode(run)) > 100 then call('RPOP', key) end
  call('EXPIRE', key, 86400)
end

local function add_to_totals(state, ending, slots)
  state.totals = state.totals or {}
  state.totals[ending] = (state.totals[ending] or 0) + slots
  if slots > 0 then add_to_stats('runs:' .. ending, slots) end
end

local function history_limit(state, ending)
  if ending == STATE.succeeded then return policy(state).keep_succeeded or DEFAULT.keep_succeeded end
  local limit = policy(state).keep_failed or DEFAULT.keep_failed
  return ending == STATE.failed and limit or math.max(limit, DEFAULT.keep_failed)
end

local function add_to_history(run, state)
  add_to_totals(state, run.state, run.slots or 1)
  if state.removed then
    keep_for_a_day(run)
    return delete_run(run, state)
  end
  save_run(run)
  local key = P .. run.state .. ':' .. run.schedule
  for _ = 1, math.min(call('LPUSH', key, run.id) - history_limit(state, run.state), 100) do
    local oldest = load_run(call('RPOP', key))
    if oldest and not (is_active(oldest) or oldest.shelf or (policy(state).keep_for and shelve_scheduled(oldest, state))) then
      delete_run(oldest, state)
    end
  end
end

local function take_from_history(run, state)
  if run.shelf then unshelve(run, state) else call('LREM', P .. run.state .. ':' .. run.schedule, 0, run.id) end
  run.ended, run.kept_until = nil, nil
  add_to_totals(state, run.state, -1)
end

local function note_latest(run, state)
  state.last, state.last_at = run.state, run.slot
  save_state(run.schedule, state)
end

-- Records slots that became no run. From the sixth entry in a row with one reason, further slots are counted in
-- the fifth, so that a long stall is accounted for in bounded space.
local function record_gap(id, state, ending, gap, origin)
  local newest = load_run(call('LINDEX', P .. ending .. ':' .. id, 0))
  local streak = newest and not origin and newest.reason == gap.reason and state.last == ending and newest.streak
  local entry = newest
  if streak and streak >= 5 then
    entry.slots, entry.last, entry.at_least = entry.slots + gap.slots, gap.last, entry.at_least or gap.at_least
    add_to_totals(state, ending, gap.slots)
    save_run(entry)
  else
    entry = {
      id = unused_id(run_id(id, gap.first .. '-' .. ending)), schedule = id, state = ending, reason = gap.reason,
      slot = gap.first, last = gap.last, slots = gap.slots, at_least = gap.at_least, origin = origin,
      streak = not origin and (streak or 0) + 1 or nil,
    }
    add_to_history(entry, state)
  end
  note_latest(entry, state)
  if ending == STATE.missed then
    open_trouble(id, state, KIND.missed, gap.last, { run = entry.id, reason = gap.reason, slots = gap.slots })
  end
  return entry
end

-- Answers true if there is more than one call should take.
local function clear_history(id, state, keep_a_trace)
  local room = 200
  while state.shelves do
    local run = oldest_on(id, state, (next(state.shelves)))
    if run then
      if keep_a_trace then keep_for_a_day(run) end
      drop_shelved(run, state)
    end
    save_state(id, state)
    room = room - 1
    if room == 0 then return true end
  end
  for _, ending in ipairs(SHARED.ENDINGS) do
    local key = P .. ending .. ':' .. id
    local oldest = call('LRANGE', key, -room, -1)
    for index = #oldest, 1, -1 do
      local run = load_run(oldest[index])
      if run and not is_active(run) then
        if keep_a_trace then keep_for_a_day(run) end
        delete_run(run, state)
      end
    end
    if oldest[1] then call('RPOP', key, #oldest) end
    room = room - #oldest
    if room == 0 then return true end
  end
  return false
end
