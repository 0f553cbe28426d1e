-- What the end of an enqueued run means for its task's failures, its key and its successor.
--@include staging
--@include records
--@include failures
--@include keys
--@include placing
--@include shelves

-- `how` is 'dismissed', or the id of the run that has done the work. The caller reviews the failures and trims.
local function resolve_failure(run, state, how)
  remove_failure(run, state)
  save_run(run)
  if is_active(run) then return end
  run.resolved = how
  free_key(run)
  if run.shelf then unshelve(run, state) end
  shelve_enqueued(run, state)
end

local function resolve_predecessors(run, state)
  local earlier = run
  for _ = 1, SHARED.MOST_PREDECESSORS do
    earlier = load_run(earlier.predecessor)
    if not earlier or earlier.state == STATE.succeeded then return end
    if earlier.unresolved then resolve_failure(earlier, state, run.id) end
  end
end

local function release_successor(run)
  local successor = load_run(run.successor)
  if not (successor and successor.wait == 'key') then return end
  if successor.slot < now then successor.due = now end
  place_run(successor)
end

-- A successor that is cancelled before its time gives the key back, or a later run could start beside the older one.
local function give_key_back(run)
  local earlier = holds_key(run) and load_run(run.predecessor)
  if not (earlier and is_active(earlier)) then return free_key(run) end
  earlier.successor = nil
  take_key(earlier)
  save_run(earlier)
end

local function end_enqueued_run(run, state, stopped)
  local failures, failed = state.failures, run.state == STATE.failed
  run.ended = now
  if run.state == STATE.succeeded then run.trace = nil end -- any other run may be retried
  if failed or (run.unresolved and run.state == STATE.cancelled) then
    add_failure(run, state) -- cancelling a retry does not do the work
  elseif run.unresolved then
    remove_failure(run, state)
  end
  if run.predecessor and run.state == STATE.succeeded then resolve_predecessors(run, state) end
  if run.key and (stopped or run.state == STATE.cancelled) then give_key_back(run) end
  if run.successor then release_successor(run) end
  if failed or failures ~= state.failures then review_failures(run.schedule, state, failed and run) end
  shelve_enqueued(run, state)
  trim_soon(run.schedule, state)
end

-- Dismisses some of a task's failures. Answers how many, and whether there are more.
local function dismiss_failures(id, state)
  local ids, count = call('ZRANGE', failures_of(id), 0, SHARED.BATCH - 1), state.dropped or 0
  state.dropped, state.drop_mark = nil, nil
  for _, each in ipairs(ids) do
    local run = load_run(each)
    if run and run.unresolved then
      resolve_failure(run, state, 'dismissed')
      count = count + 1
    else
      call('ZREM', failures_of(id), each)
    end
  end
  local more = #ids == SHARED.BATCH
  if not more then state.failures = nil end -- any that are left have lost their records
  review_failures(id, state)
  trim_shelves(id, state)
  return count, more
end
