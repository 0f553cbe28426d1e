-- The latest loss of data, and its incident. `meta` has its id. The hash `loss` has `since`, when it was noticed; `seen`,
-- the latest time at which a ticker saw the old data; `restored`, a count; and the mark's name of each process that
-- has reported since. No slot is made while `restorers` has a time to come. It writes at once, as `renew` has no commit.
local loss = {}

local KEY, INCIDENT = P .. 'loss', 'emptied:'

local function outcome()
  local count = call('HGET', KEY, 'restored')
  if not count then return 'No ticker has put schedules back, so register them again.' end
  local digits = string.gsub(count, '(%d)(%d%d%d)$', '%1,%2')
  return 'Tickers have put back ' .. digits .. (count == '1' and ' schedule that was' or ' schedules that were') .. ' missing or older.'
end

local function store(incident)
  incident.message = 'Redis has lost its data, or gone back to older data. ' .. outcome()
    .. ' Waiting runs were lost, and enqueued runs in older data may run again. Check `appendonly` and `maxmemory-policy`,'
    .. ' then run `jobtick dismiss --kind emptied`.'
  call('HSET', P .. 'conditions', INCIDENT, encode(incident))
end

-- An attempt that must not overlap may still be running somewhere until then. See queue/placement.lua.
function loss.fence(time)
  fenced = math.max(tonumber(fenced) or 0, time)
  call('HSET', P .. 'meta', 'fenced', fenced)
end

local function open(id)
  call('DEL', KEY)
  call('HSET', KEY, 'since', now)
  call('ZADD', P .. 'restorers', now + SHARED.ROLL_CALL, '')
  loss.fence(now + SHARED.ROLL_CALL)
  store({ id = 'emptied-' .. call('HINCRBY', P .. 'meta', 'incidents', 1) .. '-' .. now, kind = 'emptied', since = now, quiet = true })
  call('HSET', P .. 'meta', 'loss', id)
  return id
end

-- For a process whose mark does not hold. A loss on record that it knew of already is an earlier one. Answers the id.
function loss.report(mark, on_record)
  local id = on_record > mark.loss and on_record or open(math.max(now, mark.loss + 1))
  call('HSET', KEY, mark.name, now)
  if mark.seen then
    call('HSET', KEY, 'seen', math.max(mark.seen, tonumber(call('HGET', KEY, 'seen')) or 0))
    call('ZADD', P .. 'restorers', now + SHARED.RESTORER_PATIENCE, mark.name)
  end
  return id
end

function loss.is_being_restored()
  return call('ZCOUNT', P .. 'restorers', now + 1, '+inf') > 0
end

function loss.note_restored(count)
  call('HINCRBY', KEY, 'restored', count)
  local incident = parse(call('HGET', P .. 'conditions', INCIDENT))
  if incident then store(incident) end
end

-- The alert waits for the tickers, so that it can say what they put back. It does not wait for more than a minute.
function loss.announce_when_settled()
  local incident = parse(call('HGET', P .. 'conditions', INCIDENT))
  if not (incident and incident.quiet) or (loss.is_being_restored() and now < incident.since + 60000) then return end
  incident.quiet = nil
  local text = encode(incident)
  require('core/staging').set('conditions', INCIDENT, text)
  require('monitoring/announcements').add('firing', text)
end

return loss
