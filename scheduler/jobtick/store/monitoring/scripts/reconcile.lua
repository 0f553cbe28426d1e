-- Opens and closes the incidents that consist in nothing happening, such as no ticker, which no other script sees.
-- Takes:   process, mark; `seen_at`, the time of the snapshot; `opening` (key to incident), and `if_room` to bound those;
--          and to close some too: `cursor`, into the open ones; `seen`, the keys that are still wrong; `unsure`, the
--          kinds of which more may be wrong than were seen
-- Answers: `mark`; the `cursor` to go on from, which is '0' at the end, or if another watchdog has sent a later view
local staging, records, troubles = require('core/staging'), require('core/records'), require('monitoring/troubles')
local announcements = require('monitoring/announcements')

-- Past so many open conditions, only those that a snapshot itself lists are opened.
local MOST_CONDITIONS = 50000

local function is_among(list, member)
  return (tonumber(call('ZSCORE', list.key, member)) or math.huge) <= list.up_to
end

local function still_holds(incident)
  local id = incident.schedule
  if incident.kind == 'broken' then return staging.get('broken', id) end
  if incident.kind == 'slow' then return is_among(troubles.slow, incident.run) end
  if incident.kind == 'calendar-ends' then return is_among(troubles.calendars, id) end
  if incident.kind ~= 'overdue' or is_among(troubles.overdue, id) then return true end
  return is_among(troubles.unticked, id) and not policy(records.state(id) or NONE).alert_after
end

local function owner_of(incident)
  return (incident.schedule or incident.task) and require('core/owners').find(incident)
end

local function close_some()
  local found = call('HSCAN', P .. 'conditions', request.cursor, 'COUNT', 500)
  for index = 1, #found[2], 2 do
    local key, text = found[2][index], found[2][index + 1]
    local kind = string.match(key, '^task:([^:]*)') or string.match(key, '^[^:]*')
    if not (kind == 'emptied' or request.seen[key] or (request.unsure[kind] and still_holds(parse(text) or {}))) then
      staging.set('conditions', key, false)
      announcements.add('resolved', text)
    end
  end
  return found[1]
end

return require('core/transaction')(function()
  local mark = require('upkeep/processes').report_alive(request.process)
  require('losses/loss').announce_when_settled()
  local latest = tonumber(staging.get('meta', 'reconciled')) or 0
  if request.seen_at < latest and latest <= now then return { cursor = '0', mark = mark } end
  staging.set('meta', 'reconciled', request.seen_at)
  announcements.retry()

  local cursor = request.cursor and close_some() or '0'
  local full = request.if_room and call('HLEN', P .. 'conditions') >= MOST_CONDITIONS
  for key, incident in pairs(full and {} or request.opening) do
    if not staging.get('conditions', key) and still_holds(incident) then
      staging.set('conditions', key, require('monitoring/incidents').fire(incident, owner_of(incident)))
    end
  end
  return { cursor = cursor, mark = mark }
end)
