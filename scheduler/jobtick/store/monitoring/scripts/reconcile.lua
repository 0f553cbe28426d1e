-- Opens and closes the incidents that consist in nothing happening, such as no ticker, which no other script sees.
-- Takes:   process; `seen_at`, the time of the survey; `opening` (key to incident), and `if_room` to bound those;
--          and to close some too: `cursor`, into the open ones; `seen`, the keys that are still wrong; `unsure`, the
--          kinds of which more may be wrong than were seen
-- Answers: the `cursor` to go on from, which is '0' at the end, or if another watchdog has sent a later view
--@include transaction
--@include staging
--@include records
--@include incidents
--@include processes
--@include troubles

local function has_come(key, member, time)
  return (tonumber(call('ZSCORE', P .. key, member)) or math.huge) <= time
end

local function still_holds(incident)
  local id = incident.schedule
  if incident.kind == KIND.broken then return read_field('broken', id) end
  if incident.kind == KIND.slow then return has_come('limited', incident.run, now) end
  if incident.kind ~= KIND.overdue or has_come('watched', id, now) then return true end
  return has_come('due', id, UNTICKED) and not policy(load_state(id) or NO_POLICY).alert_after
end

local function close_some()
  local found = call('HSCAN', P .. 'conditions', request.cursor, 'COUNT', 500)
  for index = 1, #found[2], 2 do
    local key, text = found[2][index], found[2][index + 1]
    if not (request.seen[key] or (request.unsure[string.match(key, '^[^:]*')] and still_holds(parse(text) or {}))) then
      stage('conditions', key, false)
      announce('resolved', text)
    end
  end
  return found[1]
end

return transact(function()
  report_alive(request.process)
  local latest = tonumber(read_field('meta', 'reconciled')) or 0
  if request.seen_at < latest and latest <= now then return { cursor = '0' } end
  stage('meta', 'reconciled', request.seen_at)
  announcements.retry = true

  local cursor = request.cursor and close_some() or '0'
  local full = request.if_room and call('HLEN', P .. 'conditions') >= SHARED.MOST_CONDITIONS
  for key, incident in pairs(full and {} or request.opening) do
    if not read_field('conditions', key) and still_holds(incident) then
      stage('conditions', key, fire(incident, incident.schedule and load_state(incident.schedule)))
    end
  end
  return { cursor = cursor }
end)
