-- Watchdogs go by the incidents that are open. Each is also announced when it opens and when it closes, so that they
-- find it at once, and so that one which opens and closes between two of their rounds is still heard of.
--@include staging
--@include records

local function announce(state, incident)
  announcements[#announcements + 1] = { state = state, at = now, incident = incident }
end

-- Gives an incident its id, announces it, and answers its stored text. `state` is its schedule's, if it has one.
local function fire(incident, state)
  if state then
    incident.tags, incident.group, incident.silenced = state.tags, state.group, state.silence and state.silence.ends
    incident.queue = incident.queue or (not (is_task(incident.schedule) or policy(state).external) and queue_of(state)) or nil
  end
  incident.id, incident.since = incident.kind .. '-' .. call('HINCRBY', P .. 'meta', 'incidents', 1) .. '-' .. now, now
  local text = encode(incident)
  if not incident.quiet then announce('firing', text) end
  return text
end

-- What an incident says of the run that caused it.
local function cause(run, incident)
  local try = run.tries and run.tries[#run.tries]
  incident.run, incident.queue, incident.worker = run.id, not run.caller and queue_of(run) or nil, try and try.worker
  return incident
end

local function is_failing(state)
  for _, kind in ipairs(SHARED.FAILING_KINDS) do
    if state.open and state.open[kind] then return true end
  end
  return false
end

local function open_incident(id, state, kind, incident)
  if state.open and state.open[kind] then return end
  incident.kind, incident.schedule = kind, id
  stage('incidents', kind .. ':' .. id, fire(incident, state))
  state.open = state.open or {}
  state.open[kind] = true
  if is_failing({ open = { [kind] = true } }) then call('ZADD', P .. 'failing', now, id) end
end

-- For a schedule's failure or miss, which only a success at this slot or a later one makes good.
local function open_trouble(id, state, kind, slot, incident)
  state.troubled = state.troubled or {}
  state.troubled[kind] = math.max(state.troubled[kind] or 0, slot)
  open_incident(id, state, kind, incident)
end

local function troubled_at(state, kind)
  return state.troubled and state.troubled[kind] or 0
end

local function close_incident(id, state, kind)
  if not (state.open and state.open[kind]) then return end
  state.open[kind] = nil
  if kind == KIND.failed then state.unheard = nil end
  if state.troubled then
    state.troubled[kind] = nil
    if not next(state.troubled) then state.troubled = nil end
  end
  if not is_failing(state) then call('ZREM', P .. 'failing', id) end
  if not next(state.open) then state.open = nil end
  local text = read_field('incidents', kind .. ':' .. id)
  if text then
    stage('incidents', kind .. ':' .. id, false)
    announce('resolved', text)
  end
end

-- It goes by the incidents on record, since a state that was damaged has lost its list of them.
local function close_all_incidents(id, state)
  for _, kind in ipairs(SHARED.RUN_KINDS) do
    state.open = state.open or {}
    state.open[kind] = true
    close_incident(id, state, kind)
  end
end
