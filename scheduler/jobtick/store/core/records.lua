-- Reads and changes the records of schedules' states and of runs. A script sees one copy of each.
--@include staging
--@include packs

local NO_POLICY, ACTIVE, STATE_TYPES = {}, SHARED.ACTIVE, SHARED.STATE_TYPES
local states, state_texts, runs, changed_states, changed_runs = {}, {}, {}, {}, {}

-- A record that would make a script fail halfway counts as absent.
local function parse_state(text)
  local state = parse(text)
  if not (state and state.rev and state.created) then return nil end
  local type = type
  for name, value in next, state do
    if type(value) ~= STATE_TYPES[name] and STATE_TYPES[name] then return nil end
  end
  return state
end

local function parse_run(id, text)
  local run = parse(text)
  local sound = run and run.id == id and type(run.schedule) == 'string' and type(run.slot) == 'number'
    and type(run.state) == 'string' and (run.state ~= STATE.running or type(run.tries) == 'table')
  return sound and run or nil
end

local function load_state(id)
  local state = states[id]
  if state == nil then
    local text = read_field('states', id)
    state = parse_state(text) or false
    states[id], state_texts[id] = state, text
  end
  return state or nil
end

local function save_state(id, state)
  states[id], changed_states[id] = state, state
end

local function delete_state(id)
  states[id], changed_states[id] = false, false
end

local function load_schedule(id)
  local state = load_state(id)
  if state and not state.removed then return state end
end

-- A run can outlive its schedule's state, if that was damaged. It then ends as if the schedule were removed.
local function state_of(run)
  return load_state(run.schedule) or { rev = 0, created = now, removed = true }
end

local function load_record(id)
  if runs[id] == nil then
    runs[id] = false -- it is among the suspects even if reading it fails
    runs[id] = parse_run(id, read_field('runs', id)) or false
  end
  return runs[id] or nil
end

-- A packed run has succeeded, so nothing changes it.
local function load_run(id)
  return id and (load_record(id) or (find_packed(id))) or nil
end

-- Reads these runs ahead, and their schedules' states.
local function fetch_runs(ids)
  fetch('runs', ids)
  local schedules, seen = {}, {}
  for _, id in ipairs(ids) do
    local schedule = (load_record(id) or NO_POLICY).schedule
    if schedule and not seen[schedule] and states[schedule] == nil then schedules[#schedules + 1], seen[schedule] = schedule, true end
  end
  fetch('states', schedules)
end

local function save_run(run)
  runs[run.id], changed_runs[run.id] = run, run
end

local function forget_run(run)
  runs[run.id], changed_runs[run.id] = false, false
end

local function stage_records()
  for id, state in pairs(changed_states) do stage('states', id, state and encode(state)) end
  for id, run in pairs(changed_runs) do stage('runs', id, run and encode(run)) end
end

local function is_active(run)
  return ACTIVE[run.state]
end

local function policy(record)
  return record.policy or NO_POLICY
end

local function queue_of(record)
  return policy(record).queue or prefix
end

-- `kind` is 'lock' or 'rate'. See lines.lua.
local function limit_name(run, kind)
  return policy(run)[kind == 'lock' and 'lock' or 'rate_key']
end

local function line_of(kind, name)
  return P .. 'line:' .. kind .. ':' .. name
end

local function at_limit(state)
  local limit = policy(state).limit
  return limit and (state.count or 0) >= limit
end

local function is_following(state)
  return state.follow and not state.paused and not at_limit(state)
end

-- The id that stands in for a schedule's in the records of a task's enqueued runs.
local function enqueued(task)
  return SHARED.TASK_MARK .. task
end

local function is_task(id)
  return string.sub(id, 1, 1) == SHARED.TASK_MARK
end

-- Counts are left out of records when they are zero.
local function plus(count, change)
  count = (count or 0) + change
  return count > 0 and count or nil
end

local function count_wait(run, change)
  if not run.wait or run.wait == 'turn' or run.caller then return end
  local field = run.wait .. ' ' .. queue_of(run)
  stage('waits', field, plus(tonumber(read_field('waits', field)), change) or false)
end

-- Says what a queued run waits for outside its RQ queue, or nil for nothing.
local function set_wait(run, wait)
  count_wait(run, -1)
  run.state, run.wait = STATE.queued, wait
  count_wait(run, 1)
  save_run(run)
end
