-- A success releases its followers, in the script that records it.
--@include staging
--@include records
--@include admission
--@include due_set
--@include followers
--@include history
--@include results
--@include run_ids
--@include turns

-- `results` has a text, or false, for each id.
local function give_upstream(run, results)
  if not run.rev then return end
  run.upstream = true
  stage('results', upstream_field(run.id), encode(results))
end

-- A follower that is triggered gets the latest result of each.
local function give_latest_upstream(run, state)
  local results = {}
  for _, id in ipairs(state.follow.ids) do results[id] = read_field('results', last_result_field(id)) end
  give_upstream(run, results)
end

-- Answers the latest success among those that it follows, and all their results, once each has had one.
local function gather(id, follow, run, result)
  local latest = { slot = run.slot, nominal = run.nominal }
  if not follow.ids[2] then return latest, { [run.schedule] = result or false } end
  follow.ready = follow.ready or {}
  if run.slot >= (follow.ready[run.schedule] or latest).slot then
    follow.ready[run.schedule] = latest
    stage('results', ready_field(id, run.schedule), result or false)
  end
  for _, each in ipairs(follow.ids) do
    if not follow.ready[each] then return nil end
  end
  local results = {}
  for _, each in ipairs(follow.ids) do
    results[each] = read_field('results', ready_field(id, each))
    stage('results', ready_field(id, each), false)
    if follow.ready[each].slot > latest.slot then latest = follow.ready[each] end
  end
  follow.ready = nil
  return latest, results
end

local function release(id, state, cause, latest, results)
  local slot, depth = latest.slot, (cause.depth or 0) + 1
  if depth > SHARED.LONGEST_CHAIN then
    -- Clients refuse a cycle, but two of them at once can close one.
    return record_gap(id, state, STATE.missed, { first = slot, last = slot, slots = 1, reason = 'it is in a cycle, or in too long a chain' })
  end
  local name, overlap = unused_id(run_id(id, string.format('%d', slot))), overlap_of(state)
  local delay = tonumber(string.sub(redis.sha1hex(name), 1, 12), 16) % ((state.follow.jitter or 0) + 1)
  local run = admit(id, state, name, slot, now + delay, (overlap == 'allow' or overlap == 'replace') and overlap or 'all', nil,
    { nominal = latest.nominal, released = now, depth = depth })
  give_upstream(run, results)
  -- It has no interval to go by, so it is overdue after the longest wait that any schedule has.
  if not policy(state).alert_after then call('ZADD', P .. 'watched', 'NX', now + delay + 86400000, id) end
  if at_limit(state) then place_in_due_set(id, state) end
end

local function release_followers(run, result)
  local ids, found = heeding(run.schedule, run.slot)
  for _, id in ipairs(ids) do
    local latest, results = gather(id, found[id].follow, run, result)
    save_state(id, found[id])
    if latest then release(id, found[id], run, latest, results) end
  end
end
