-- An incident is announced when it opens and when it closes. Watchdogs deliver the announcements, so one
-- that opens and closes between two of their rounds is still heard of.
--@include records

local function announce(state, incident)
  call('XADD', P .. 'alerts', 'MAXLEN', '~', 10000, '*', 'state', state, 'at', now, 'incident', incident)
end

local function open_incident(id, state, kind, incident)
  state.open = state.open or {}
  if state.open[kind] then return end
  state.open[kind] = true
  incident.kind, incident.schedule, incident.since = kind, id, now
  incident.id = kind .. '-' .. call('HINCRBY', P .. 'meta', 'incidents', 1) .. '-' .. now
  local text = encode(incident)
  call('HSET', P .. 'incidents', kind .. ':' .. id, text)
  if kind ~= 'late' then call('ZADD', P .. 'failing', now, id) end
  announce('firing', text)
end

local function close_incident(id, state, kind)
  if not (state.open and state.open[kind]) then return end
  state.open[kind] = nil
  if not (state.open.failed or state.open.missed) then call('ZREM', P .. 'failing', id) end
  if not next(state.open) then state.open = nil end
  local text = call('HGET', P .. 'incidents', kind .. ':' .. id)
  if text then
    call('HDEL', P .. 'incidents', kind .. ':' .. id)
    announce('resolved', text)
  end
end
