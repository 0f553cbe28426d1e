-- Opens and closes the incidents that consist in nothing happening, such as no ticker, which no other script sees.
-- Takes:   process; `seen_at`, the time of the survey; firing (key to kind, schedule, message); `unsure`, the
--          kinds of which more may be firing than are listed, so that none of them is closed
-- Answers: 'applied', or 'stale' if another watchdog has sent a later view
--@include transaction
--@include staging
--@include incidents
--@include processes

return transact(function()
  report_alive(request.process)
  local latest = tonumber(read_field('meta', 'reconciled')) or 0
  if request.seen_at < latest and latest <= now then return { status = 'stale' } end
  stage('meta', 'reconciled', request.seen_at)
  announcements.retry = true

  local open, count = call('HGETALL', P .. 'conditions'), 0
  for index = 1, #open, 2 do
    local key, text = open[index], open[index + 1]
    if request.firing[key] or request.unsure[string.match(key, '^[^:]*')] then
      request.firing[key], count = nil, count + 1
    else
      stage('conditions', key, false)
      announce('resolved', text)
    end
  end

  for key, incident in pairs(request.firing) do
    -- This bounds the work of later rounds. The kinds that concern no one schedule are few, and always get in.
    if count < 2000 or not incident.schedule then
      stage('conditions', key, fire(incident))
      count = count + 1
    end
  end
  return { status = 'applied' }
end)
