-- Ended runs that are kept by age: all enqueued ones, and those that a schedule's `keep_for` saves from its counts.
-- A shelf is named 'ENDING:POOL', and each pool has its own bound:
--   a number   runs that gave this `keep_succeeded` or `keep_failed`
--   open       other unresolved failures
--   kept       other runs with `keep_for`
--   aged       the rest
--@include gathering
--@include staging
--@include records
--@include deletion
--@include failures
--@include output
--@include stats

local drops_left = 2 * SHARED.BATCH

local function shelf_key(id, shelf)
  return P .. 'shelf:' .. shelf .. ':' .. id
end

-- Runs with output, in the order in which they lose it: unresolved failures last.
local function printed_of(id)
  return P .. 'printed:' .. id
end

local function ended_at(run)
  return run.ended or (run.tries and run.tries[#run.tries].finished) or run.last or run.slot
end

-- About how many bytes an enqueued run takes.
local function size_of(run)
  local size = 400 + (run.weight or 0) + (run.result or 0) + (run.printed or 0) + #(run.reason or '')
  for _, try in ipairs(run.tries or NO_POLICY) do size = size + 120 + #(try.error or '') + #(try.traceback or '') end
  return size
end

local function index_shelved(run)
  write('ZADD', P .. 'expiring', run.kept_until, run.id)
  write('ZADD', shelf_key(run.schedule, run.shelf), ended_at(run), run.id)
  if run.printed then call('ZADD', printed_of(run.schedule), run.ended + (run.unresolved and 1e13 or 0), run.id) end
end

local function shelve(run, state, pool)
  run.shelf, state.shelves = run.state .. ':' .. pool, state.shelves or {}
  state.shelves[run.shelf] = plus(state.shelves[run.shelf], 1)
  if run.ended then
    run.size = size_of(run)
    state.bytes = plus(state.bytes, run.size)
  end
  undo[#undo + 1] = { 'ZREM', shelf_key(run.schedule, run.shelf), run.id }
  index_shelved(run)
  save_run(run)
end

local function set_count(state, shelf, count)
  state.shelves[shelf] = count
  if not next(state.shelves) then state.shelves, state.bytes = nil, nil end
end

local function unshelve(run, state)
  undo[#undo + 1] = { 'ZADD', shelf_key(run.schedule, run.shelf), ended_at(run), run.id } -- an empty shelf resets its count
  write('ZREM', shelf_key(run.schedule, run.shelf), run.id)
  write('ZREM', P .. 'expiring', run.id)
  if run.printed then call('ZREM', printed_of(run.schedule), run.id) end
  state.bytes = plus(state.bytes, -(run.size or 0))
  if state.shelves then set_count(state, run.shelf, plus(state.shelves[run.shelf], -1)) end
  run.shelf, run.size = nil, nil
  if load_state(run.schedule) then save_state(run.schedule, state) end
end

local function drop_shelved(run, state)
  unshelve(run, state)
  if run.unresolved then count_as_dropped(run, state) end
  delete_run(run, state)
  if run.unresolved then
    remove_failure(run, state)
    review_failures(run.schedule, state)
  end
end

-- The runs among a shelf's first ids. An id that is out of place is dropped, and so is the count of an empty shelf.
local function oldest_on(id, state, shelf, most)
  local ids, found = call('ZRANGE', shelf_key(id, shelf), 0, most - 1), {}
  if not ids[1] then set_count(state, shelf, nil) end
  fetch('runs', ids)
  for _, each in ipairs(ids) do
    local run = load_run(each)
    if run and run.shelf == shelf then found[#found + 1] = run else call('ZREM', shelf_key(id, shelf), each) end
  end
  return found
end

-- The shelf with the most runs among those whose names have this pattern, and how many they have in all.
local function fullest(state, pattern)
  local found, total = nil, 0
  for shelf, count in pairs(state.shelves) do
    if string.find(shelf, pattern) then
      total = total + count
      if not found or count > state.shelves[found] then found = shelf end
    end
  end
  return found, total
end

-- A shelf that has more than its bound; how many runs it is to lose; and the count, if the runs gave that bound.
local function overfull(state)
  for shelf, count in pairs(state.shelves) do
    local pool = string.match(shelf, ':(.*)')
    local excess = count - (tonumber(pool) or pool == 'aged' and SHARED.MOST_AGED or SHARED.MOST_KEPT)
    if excess > 0 then return shelf, excess, tonumber(pool) end
  end
  local shelf, total = fullest(state, ':kept$')
  return total > SHARED.MOST_KEPT and shelf, 1
end

-- Answers whether any run had output.
local function drop_an_output(id, state)
  local first = call('ZRANGE', printed_of(id), 0, 0)[1]
  if not first then return false end
  local run = load_run(first)
  call('ZREM', printed_of(id), first)
  if run and run.shelf and run.printed then
    delete_output(run)
    state.bytes, run.size = plus(state.bytes, -run.printed), run.size - run.printed
    run.logged, run.printed, run.output_dropped = nil, nil, true
    save_run(run)
    add_to_stats('dropped:outputs', 1)
  end
  return true
end

local function least_wanted(state)
  return fullest(state, '^succeeded:') or fullest(state, ':aged$') or fullest(state, ':kept$') or fullest(state, '')
end

-- Drops what is over the bounds. What one script should not take on is left for a ticker.
local function trim_shelves(id, state)
  while state.shelves do
    local shelf, excess, count = overfull(state)
    if not shelf and (state.bytes or 0) <= SHARED.MOST_TASK_BYTES then return end
    if drops_left == 0 then return call('ZADD', P .. 'expiring', now, 'shelves ' .. id) end
    excess = math.min(excess, drops_left)
    drops_left = drops_left - excess
    save_state(id, state)
    if shelf or not drop_an_output(id, state) then
      for _, run in ipairs(oldest_on(id, state, shelf or least_wanted(state), excess)) do
        if count and run.ended + (policy(run).keep_for or 0) > now then
          unshelve(run, state)
          shelve(run, state, run.unresolved and 'open' or 'kept')
        else
          drop_shelved(run, state)
          if not count then add_to_stats('dropped:runs', 1) end
        end
      end
    end
  end
end

local untrimmed = {}
local function trim_each()
  for id, state in pairs(untrimmed) do trim_shelves(id, state) end
end

-- A batch trims each task once.
local function trim_soon(id, state)
  if not gathered then return trim_shelves(id, state) end
  untrimmed[id] = state
  at_commit(trim_each)
end

-- Keeps an enqueued run that has ended, or whose failure has just been resolved.
local function shelve_enqueued(run, state)
  local rules = policy(run)
  if run.unresolved then
    run.kept_until = now + math.max(rules.keep_for or 0, SHARED.KEEP_FAILED)
  else
    run.kept_until = now + (rules.keep_for or SHARED.KEEP_ENDED)
  end
  local count = run.state == STATE.succeeded and rules.keep_succeeded or run.state == STATE.failed and rules.keep_failed
  shelve(run, state, count or run.unresolved and 'open' or rules.keep_for and 'kept' or 'aged')
end

-- Keeps a run that its schedule's counts have pushed out. Answers false if it is too old.
local function shelve_scheduled(run, state)
  local kept_until = ended_at(run) + policy(state).keep_for
  if kept_until <= now then return false end
  run.kept_until = kept_until
  shelve(run, state, 'kept')
  trim_shelves(run.schedule, state)
  return true
end
