-- An incident is announced when it opens and when it closes. Watchdogs deliver the announcements, so one
-- that opens and closes between two of their rounds is still heard of.
--@include staging

local function announce(state, incident)
  announcements[#announcements + 1] = { state = state, at = now, incident = incident }
end

-- Gives an incident its id, announces it, and answers its stored text.
local function fire(incident)
  incident.id, incident.since = incident.kind .. '-' .. call('HINCRBY', P .. 'meta', 'incidents', 1) .. '-' .. now, now
  local text = encode(incident)
  announce('firing', text)
  return text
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
  stage('incidents', kind .. ':' .. id, fire(incident))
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
