-- Reads and writes the JSON records of schedules' states and of runs.
-- A script sees one copy of each, and `answer` writes the changed ones at its end.
local NO_POLICY = {}
local states, runs, changed_states, changed_runs = {}, {}, {}, {}
local wake = false

-- A script cannot undo its writes, so a state that would make it fail halfway counts as absent.
local TYPES = { policy = 'table', open = 'table', totals = 'table', spare = 'table', next = 'number', due = 'number',
  count = 'number', users = 'number', success = 'number', fresh = 'number', group = 'string' }

local function parse_state(text)
  local state = parse(text)
  if not (state and type(state.rev) == 'number' and type(state.created) == 'number') then return nil end
  for name, value in pairs(state) do
    if TYPES[name] and type(value) ~= TYPES[name] then return nil end
  end
  return state
end

local function load_state(id)
  if states[id] == nil then states[id] = parse_state(call('HGET', P .. 'states', id)) or false end
  return states[id] or nil
end

-- For the start of a script, before it has loaded any.
local function load_states(ids)
  if #ids == 0 then return end
  for index, text in ipairs(call('HMGET', P .. 'states', unpack(ids))) do states[ids[index]] = parse_state(text) or false end
end

local function save_state(id, state)
  states[id], changed_states[id] = state, state
end

local function delete_state(id)
  states[id], changed_states[id] = false, nil
  call('HDEL', P .. 'states', id)
end

local function load_schedule(id)
  local state = load_state(id)
  if state and not state.removed then return state end
end

-- A run can outlive its schedule's state, if that was damaged. It then ends as if the schedule were removed.
local function state_of(run)
  return load_state(run.schedule) or { rev = 0, created = now, removed = true }
end

local function load_run(id)
  if runs[id] == nil then
    local run = parse(call('HGET', P .. 'runs', id))
    runs[id] = run and run.id == id and run or false
  end
  return runs[id] or nil
end

local function save_run(run)
  runs[run.id], changed_runs[run.id] = run, run
end

local function policy(record)
  return record.policy or NO_POLICY
end

local function queue_of(record)
  return policy(record).queue or prefix
end

-- Runs from `enqueue` are kept under their task's name behind a tab, which no schedule's id can hold.
local function enqueued(task)
  return '\t' .. task
end

local function stamp_format()
  if not format then
    format = FORMAT
    call('HSET', P .. 'meta', 'format', FORMAT, 'born', now)
  end
end

-- A ticker sleeps for a second at most, so it need not hear of anything much later than that.
local function wake_for(time)
  wake = wake or time < now + 1500
end

local function write(key, records)
  local fields, n = {}, 0
  for id, record in pairs(records) do
    fields[n + 1], fields[n + 2], n = id, encode(record), n + 2
    if n == 2000 then
      call('HSET', key, unpack(fields))
      fields, n = {}, 0
    end
  end
  if n > 0 then call('HSET', key, unpack(fields)) end
end

local function answer(reply)
  write(P .. 'states', changed_states)
  write(P .. 'runs', changed_runs)
  -- A user who may not publish loses only promptness.
  if wake then redis.pcall('PUBLISH', P .. 'wake', '') end
  reply.now = now
  return encode(reply)
end
