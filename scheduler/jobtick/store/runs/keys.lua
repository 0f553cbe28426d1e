-- The keys of enqueued runs. `keys` names the run that holds each. If the history drops that run first, its outline
-- stands there in its place.
--@include staging
--@include records

local function key_field(id, key)
  return id .. SHARED.TASK_MARK .. key
end

local function read_key(field)
  local text = read_field('keys', field)
  return text and (string.sub(text, 1, 1) == '{' and parse(text) or load_run(text))
end

local function key_holder(id, state, key)
  local run = read_key(key_field(id, key))
  if not run or is_active(run) then return run end
  return (run.kept_until or 0) > now and (not run.drop_mark or run.drop_mark == state.drop_mark) and run
end

local function take_key(run)
  stage('keys', key_field(run.schedule, run.key), run.id)
end

local function holds_key(run)
  return run.key and read_field('keys', key_field(run.schedule, run.key)) == run.id
end

local function free_key(run)
  if holds_key(run) then stage('keys', key_field(run.schedule, run.key), false) end
end

-- For a run that is being deleted.
local function leave_outline(run, state)
  if (run.kept_until or 0) <= now or not holds_key(run) then return free_key(run) end
  local field = key_field(run.schedule, run.key)
  stage('keys', field, encode({ id = run.id, schedule = run.schedule, slot = run.slot, state = run.state, key = run.key,
    origin = run.origin, kept_until = run.kept_until, drop_mark = run.unresolved and state.drop_mark }))
  call('ZADD', P .. 'expiring', run.kept_until, 'key ' .. field)
end

local function forget_outline(field)
  local run = read_key(field)
  if run and not run.rev and run.kept_until <= now then stage('keys', field, false) end
end
