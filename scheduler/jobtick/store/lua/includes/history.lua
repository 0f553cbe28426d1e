-- A schedule's history is one list for each kind of ending, so that no kind pushes out another.
--@include definitions
--@include incidents

local SHELVES = { 'succeeded', 'failed', 'skipped', 'missed', 'cancelled' }

-- The same schedule and slot give the same id, in the characters that RQ allows.
local function run_id(id, ending)
  local words = string.gsub(string.match(string.sub(id, 1, 32), '[A-Za-z0-9].*') or 'run', '[^A-Za-z0-9]+', '-')
  if string.byte(words, -1) == 45 then words = string.sub(words, 1, -2) end -- a dash
  return words .. '-' .. string.sub(redis.sha1hex(P .. id), 1, 16) .. '-' .. ending
end

-- A schedule that is removed and made again can meet a slot whose run is still on record.
local function unused(id)
  while load_run(id) do id = id .. 'x' end
  return id
end

local function delete_run(run, state)
  release_definition(run, state)
  if run.logged then
    for number = 1, #run.tries do call('HDEL', P .. 'logs', run.id .. ':' .. number) end
  end
  runs[run.id], changed_runs[run.id] = false, nil
  call('HDEL', P .. 'runs', run.id)
end

-- What became of a removed schedule's runs can be read for a day.
local function keep_for_a_day(run)
  local key = P .. 'removed:' .. run.schedule
  if call('LPUSH', key, encode(run)) > 100 then call('RPOP', key) end
  call('EXPIRE', key, 86400)
end

local function tally(state, ending, slots)
  state.totals = state.totals or {}
  state.totals[ending] = (state.totals[ending] or 0) + slots
  if slots > 0 then call('HINCRBY', P .. 'stats', 'runs:' .. ending, slots) end
end

local function shelve(run, state)
  tally(state, run.state, run.slots or 1)
  if state.removed then
    keep_for_a_day(run)
    return delete_run(run, state)
  end
  save_run(run)
  local key = P .. run.state .. ':' .. run.schedule
  local keep = policy(state).keep_failed or 20
  if run.state == 'succeeded' then
    keep = policy(state).keep_succeeded or 10
  elseif run.state ~= 'failed' then
    keep = math.max(keep, 20)
  end
  for _ = 1, math.min(call('LPUSH', key, run.id) - keep, 100) do
    local oldest = load_run(call('RPOP', key))
    if oldest then delete_run(oldest, state) end
  end
end

local function unshelve(run, state)
  call('LREM', P .. run.state .. ':' .. run.schedule, 1, run.id)
  tally(state, run.state, -1)
end

local function note_latest(run, state)
  state.last, state.last_at = run.state, run.slot
  save_state(run.schedule, state)
end

-- Records slots that became no run. Once several entries in a row give one reason, the newest of them
-- grows, so that a long stall is accounted for in bounded space.
local function record_gap(id, state, ending, gap, origin)
  local newest = load_run(call('LINDEX', P .. ending .. ':' .. id, 0) or '')
  local streak = newest and not origin and newest.reason == gap.reason and state.last == ending and newest.streak
  local entry = newest
  if streak and streak >= 5 then
    entry.slots, entry.last, entry.at_least = entry.slots + gap.slots, gap.last, entry.at_least or gap.at_least
    tally(state, ending, gap.slots)
    save_run(entry)
  else
    entry = {
      id = unused(run_id(id, gap.first .. '-' .. ending)), schedule = id, state = ending, reason = gap.reason,
      slot = gap.first, last = gap.last, slots = gap.slots, at_least = gap.at_least, origin = origin,
      streak = not origin and (streak or 0) + 1 or nil,
    }
    shelve(entry, state)
  end
  note_latest(entry, state)
  if ending == 'missed' then
    open_incident(id, state, 'missed', { run = entry.id, reason = gap.reason, slots = gap.slots })
  end
  return entry
end
