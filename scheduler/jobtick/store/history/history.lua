-- A schedule's history is one list for each kind of ending, so that no kind pushes out another. Its latest successes
-- are in its pack, and only older ones in their list. What is kept by age is in shelves.lua.
--@include gathering
--@include staging
--@include records
--@include definitions
--@include deletion
--@include incidents
--@include packs
--@include run_ids
--@include shelves
--@include stats

-- A schedule that is removed and made again can meet a slot whose run is still on record.
-- With `not_packed`, the caller knows that no packed run has this id.
local function unused_id(id, not_packed)
  while (not_packed and load_record or load_run)(id) do id = id .. 'x' end
  return id
end

-- What became of a removed schedule's runs can be read for a day.
local function keep_for_a_day(run)
  local key = P .. 'removed:' .. run.schedule
  if call('LPUSH', key, encode(run)) > 100 then call('RPOP', key) end
  call('EXPIRE', key, 86400)
end

local function latest_key(ending)
  return P .. 'latest:' .. ending
end

local function add_to_totals(id, state, ending, slots)
  state.totals = state.totals or {}
  state.totals[ending] = (state.totals[ending] or 0) + slots
  if slots <= 0 then return end
  add_to_stats(string.format('runs:%s:%d', ending, now / 3600000), slots)
  if not state.removed then write('ZADD', latest_key(ending), now, id) end
end

local function history_limit(state, ending)
  if ending == STATE.succeeded then return policy(state).keep_succeeded or DEFAULT.keep_succeeded end
  local limit = policy(state).keep_failed or DEFAULT.keep_failed
  return ending == STATE.failed and limit or math.max(limit, DEFAULT.keep_failed)
end

-- The ids of the runs that this script has packed.
local just_packed = {}

-- For a run that its schedule's counts have pushed out.
local function push_out(run, state)
  if run and not (is_active(run) or run.shelf or (policy(state).keep_for and shelve_scheduled(run, state))) then
    delete_run(run, state)
  end
end

local function trim_list(key, excess, state)
  for _ = 1, math.min(excess, 100) do push_out(load_record(call('RPOP', key)), state) end
end

-- For an entry that has been cut off a pack.
local function restore_record(entry, id)
  local run = unpacked(entry.line, id)
  if not run then return load_record(id_in(entry.line, id)) end
  if entry.output then stage('logs', run.id .. ':1', entry.output) end
  save_run(run)
  return run
end

local function add_success(run, state)
  local id, limit = run.schedule, history_limit(state, STATE.succeeded)
  local digest, slot = split_run_id(run.id)
  local output = run.logged and read_field('logs', run.id .. ':1') or ''
  local line = digest and limit > 0 and packed_line(run, slot, output)
  if line and run.logged then stage('logs', run.id .. ':1', false) end
  if line then forget_run(run) else save_run(run) end

  local key = P .. STATE.succeeded .. ':' .. id
  local count, cut = add_to_pack(line and digest or digest_of(id), id, line or '=' .. run.id, line and output or '',
    math.min(limit, SHARED.MOST_PACKED))
  for _, entry in ipairs(cut) do
    local rev = limit == count and not policy(state).keep_for and string.match(entry.line, '^%d+ (%d+)')
    local older = not rev and restore_record(entry, id)
    if rev then
      release_definition({ rev = tonumber(rev) }, state)
    elseif older and limit > count then
      call('LPUSH', key, older.id)
    else
      push_out(older, state)
    end
  end
  local excess = state.totals.succeeded > count and call('LLEN', key) + count - limit or 0
  if excess > 0 then trim_list(key, excess, state) end
  if line then just_packed[run.id] = true end
end

-- Reads ahead what the success of these runs will need.
local function fetch_packs(ids)
  local digests = {}
  for _, id in ipairs(ids) do
    if runs[id] and not runs[id].origin then digests[#digests + 1] = split_run_id(id) end
  end
  fetch('packs', digests)
end

local function add_to_history(run, state)
  add_to_totals(run.schedule, state, run.state, run.slots or 1)
  if state.removed then
    keep_for_a_day(run)
    return delete_run(run, state)
  end
  if run.state == STATE.succeeded then return add_success(run, state) end
  save_run(run)
  local key = P .. run.state .. ':' .. run.schedule
  trim_list(key, call('LPUSH', key, run.id) - history_limit(state, run.state), state)
end

local function take_from_history(run, state)
  if run.shelf then unshelve(run, state) else call('LREM', P .. run.state .. ':' .. run.schedule, 0, run.id) end
  run.ended, run.kept_until = nil, nil
  add_to_totals(run.schedule, state, run.state, -1)
end

local function note_latest(run, state)
  state.last, state.last_at = run.state, run.slot
  save_state(run.schedule, state)
end

-- As `note_latest`, for a run that has started. If nothing else has changed, that is cheaper done on the stored text.
local function note_start(run, state)
  local id, text = run.schedule, state_texts[run.schedule]
  local plain = state == states[id] and not (changed_states[id] or state.open) and state.last_at == run.slot
  local first, last = string.find(plain and state.last == STATE.queued and text or '', '"last":"queued"', 1, true)
  if not first then return note_latest(run, state) end
  state.last = STATE.running
  stage('states', id, string.sub(text, 1, first - 1) .. '"last":"running"' .. string.sub(text, last + 1))
end

-- Records slots that became no run. From the sixth entry in a row with one reason, further slots are counted in
-- the fifth, so that a long stall is accounted for in bounded space.
local function record_gap(id, state, ending, gap, origin)
  local newest = load_run(call('LINDEX', P .. ending .. ':' .. id, 0))
  local streak = newest and not origin and newest.reason == gap.reason and state.last == ending and newest.streak
  local entry = newest
  if streak and streak >= 5 then
    entry.slots, entry.last, entry.at_least = entry.slots + gap.slots, gap.last, entry.at_least or gap.at_least
    add_to_totals(id, state, ending, gap.slots)
    save_run(entry)
  else
    entry = {
      id = unused_id(run_id(id, gap.first .. '-' .. ending), true), schedule = id, state = ending, reason = gap.reason,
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
  for _, entry in ipairs(select(2, add_to_pack(digest_of(id), id, nil, '', 0))) do
    local run = restore_record(entry, id)
    if run then call('LPUSH', P .. STATE.succeeded .. ':' .. id, run.id) end
  end
  while state.shelves do
    local run = oldest_on(id, state, (next(state.shelves)), 1)[1]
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
    after_commit('ZREM', latest_key(ending), id)
  end
  return false
end
