-- The incidents that runs open and close. Watchdogs go by those that are open. `failing` has the labels of the owners
-- that have one of a kind that counts as failing.
local staging, records, owners = require('core/staging'), require('core/records'), require('core/owners')
local announcements, kinds = require('monitoring/announcements'), require('alert_kinds')
local incidents = {}

local AS_IT_BEGAN = { 'id', 'since', 'schedule', 'task', 'tags', 'group', 'silenced', 'row' }

-- Gives an incident its id, announces it, and answers its stored text. `owner` is left out if it has none.
function incidents.fire(incident, owner)
  if owner then
    incident.schedule, incident.task = owner.schedule, owner.task
    incident.tags, incident.group, incident.silenced = owner.tags, owner.group, owner.silence and owner.silence.ends
    incident.queue = incident.queue or (owner.schedule and not policy(owner).external and (policy(owner).queue or prefix)) or nil
  end
  incident.id, incident.since = incident.kind .. '-' .. call('HINCRBY', P .. 'meta', 'incidents', 1) .. '-' .. now, now
  local text = encode(incident)
  if not incident.quiet then announcements.add('firing', text) end
  return text
end

-- What an incident says of the run that caused it.
function incidents.caused_by(run, incident)
  local try = run.tries and run.tries[#run.tries]
  incident.run, incident.worker = run.id, try and try.worker
  incident.queue = not run.caller and (policy(run).queue or prefix) or nil
  return incident
end

function incidents.of_failure(run)
  local try = NONE
  for _, each in ipairs(run.tries) do try = each.error and each or try end
  return incidents.caused_by(run, { reason = run.reason or 'it is being retried', error = try.error,
    exit_code = try.exit_code, log_tail = require('runs/output').tail(run) })
end

function incidents.is_failing(owner)
  for kind in pairs(owner.open or NONE) do
    if kinds.FAILING[kind] then return true end
  end
  return false
end

function incidents.open(owner, kind, incident)
  if owner.open and owner.open[kind] then return end
  incident.kind = kind
  staging.set('incidents', records.name(owner, kind), incidents.fire(incident, owner))
  owner.open = owner.open or {}
  owner.open[kind] = true
  if kinds.FAILING[kind] then call('ZADD', P .. 'failing', now, owners.label(owner)) end
end

function incidents.read(owner, kind)
  return owner.open and owner.open[kind] and parse(staging.get('incidents', records.name(owner, kind))) or nil
end

-- Opens an incident, or gives the one that is `open` these facts. One that is no longer quiet begins anew.
function incidents.revise(owner, kind, incident, open)
  if not (owner.open and owner.open[kind]) then return incidents.open(owner, kind, incident) end
  local goes_on = open and open.quiet == incident.quiet
  for _, field in ipairs(goes_on and AS_IT_BEGAN or NONE) do incident[field] = open[field] end
  incident.kind = kind
  staging.set('incidents', records.name(owner, kind), goes_on and encode(incident) or incidents.fire(incident, owner))
end

function incidents.troubled_at(state, kind)
  return state.troubled and state.troubled[kind] or 0
end

-- For a schedule's failure or miss, which only a success at this slot or a later one makes good.
function incidents.note_trouble(state, kind, slot)
  state.troubled = state.troubled or {}
  state.troubled[kind] = math.max(incidents.troubled_at(state, kind), slot)
end

function incidents.clear_trouble(state, kind)
  if not state.troubled then return end
  state.troubled[kind] = nil
  if not next(state.troubled) then state.troubled = nil end
end

function incidents.open_trouble(state, kind, slot, incident)
  incidents.note_trouble(state, kind, slot)
  incidents.open(state, kind, incident)
end

function incidents.close(owner, kind)
  if not (owner.open and owner.open[kind]) then return end
  owner.open[kind] = nil
  if kind == 'failed' then owner.unheard = nil end
  incidents.clear_trouble(owner, kind)
  if not incidents.is_failing(owner) then call('ZREM', P .. 'failing', owners.label(owner)) end
  if not next(owner.open) then owner.open = nil end
  local text = staging.get('incidents', records.name(owner, kind))
  if text then
    staging.set('incidents', records.name(owner, kind), false)
    announcements.add('resolved', text)
  end
end

-- It goes by the incidents on record, since a state that was damaged has lost its list of them.
function incidents.close_all(owner)
  for _, kind in ipairs(kinds.OF_RUNS) do
    owner.open = owner.open or {}
    owner.open[kind] = true
    incidents.close(owner, kind)
  end
end

return incidents
