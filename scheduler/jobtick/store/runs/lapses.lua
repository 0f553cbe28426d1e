-- What becomes of a holder's work when its lease has run out. The holder may be alive and cut off, so an attempt that
-- must not overlap stays with it for a fence longer, by when its worker has stopped it. See deadlines.py.
-- `holders` has a record for each holder that has such work, or whose worker is draining.
local staging, leases, orphans = require('core/staging'), require('runs/leases'), require('runs/orphans')
local lapses = {}

local DIED = { result = 'lost', error = 'The worker stopped renewing its lease: it died or was cut off.' }

local function fence_ends(run, lapsed_at)
  local lease, started = run.lease or SHARED.LEASE, run.tries[#run.tries].started
  local in_touch_at = math.max(lapsed_at - lease, started)
  return in_touch_at + lease + math.max(SHARED.FENCE_LEASES * lease, math.floor((in_touch_at - started) / SHARED.FENCE_PART))
end

-- The record, and when the lease ran out. A renewal since the record was written has given the lease another end.
local function read(holder)
  local record, ends = parse(staging.get('holders', holder)) or {}, tonumber(call('ZSCORE', P .. 'leases', holder)) or now
  return record, record.held_until == ends and record.lapsed or ends, record.held_until == ends
end

local function hold(holder, record, lapsed_at, time)
  record.lapsed, record.held_until = lapsed_at, time
  staging.set('holders', holder, encode(record))
  staging.after_commit('ZADD', P .. 'leases', time, holder)
end

-- After an outage of Redis, gives a holder until this time to renew.
function lapses.put_off(holder, time)
  local record, lapsed_at, is_held = read(holder)
  if is_held then hold(holder, record, lapsed_at, time) else leases.extend(holder, time - now) end
end

-- Ends up to `most` pieces of its work. Answers as `orphans.abandon` does.
function lapses.expire(holder, most)
  local record, lapsed_at = read(holder)
  local first = math.huge
  local ended, all = orphans.abandon(holder, DIED, most, function(run)
    local ends = leases.is_fenced(run) and fence_ends(run, lapsed_at) or now
    if ends > now then first = math.min(first, ends) end
    return ends > now
  end)
  if all and first < math.huge then hold(holder, record, lapsed_at, first) end
  return ended, all
end

-- A worker that is killed after its last attempt leaves its records behind.
function lapses.drop_records()
  local found = call('HSCAN', P .. 'holders', staging.get('meta', 'holders_at') or 0, 'COUNT', 100)
  for index = 1, #found[2], 2 do
    if not call('ZSCORE', P .. 'leases', found[2][index]) then staging.set('holders', found[2][index], false) end
  end
  staging.set('meta', 'holders_at', found[1] ~= '0' and found[1])
end

return lapses
