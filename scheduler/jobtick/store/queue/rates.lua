-- A rate key has the times of its latest starts, newest first, so its limit holds exactly in every span.
local staging = require('core/staging')
local rates, loaded = {}, {}

function rates.load(key)
  loaded[key] = loaded[key] or parse(staging.get('rates', key)) or { most = 0, span = 0, hold = 0 }
  return loaded[key]
end

-- A server counts arrivals, which lag behind starts by varying amounts. Once it has refused one, spans get a margin.
local function with_margin(span, rate)
  return rate.hold > 0 and span + math.min(math.floor(span / 32), 50) or span
end

-- The margin lasts until the key has been idle for a span, counted from when it could next have started a run.
local function save(key, rate)
  staging.set('rates', key, encode(rate))
  local kept_until = rate.hold > 0 and math.max(now, rate.hold) + 2 * with_margin(rate.span, rate) or now + rate.span
  call('ZADD', P .. 'expiring', kept_until, 'rate ' .. key)
end

function rates.forget(key)
  call('DEL', P .. 'starts:' .. key)
  call('ZREM', P .. 'long_holds', key)
  staging.set('rates', key, false)
  loaded[key] = nil
end

-- When the run may start.
function rates.opens_at(run)
  local rules = policy(run)
  local start = tonumber(call('LINDEX', P .. 'starts:' .. rules.rate_key, rules.rate - 1))
  local rate = rates.load(rules.rate_key)
  return math.max(start and start + with_margin(rules.rate_span, rate) or 0, rate.hold)
end

-- Enough starts are kept for the largest count and the longest span that any run has given.
function rates.count_start(run)
  local rules = policy(run)
  local rate, starts = rates.load(rules.rate_key), P .. 'starts:' .. rules.rate_key
  rate.most, rate.span = math.max(rate.most, rules.rate), math.max(rate.span, rules.rate_span)
  save(rules.rate_key, rate)
  if call('LPUSH', starts, now) > rate.most or tonumber(call('LINDEX', starts, -1)) + with_margin(rate.span, rate) <= now then
    call('RPOP', starts)
  end
end

-- `long_holds` has the keys that are held for over a day, by when that ends.
function rates.hold_back(run, time)
  local key = policy(run).rate_key
  local rate = rates.load(key)
  if time > rate.hold then rate.hold, rate.by = time, run.id end
  if time > now + SHARED.DAY then call('ZADD', P .. 'long_holds', 'GT', time, key) end
  save(key, rate)
end

-- For a run that no longer waits out its `RetryAfter`. Answers whether that has ended a hold.
function rates.lift_hold(run)
  local key = policy(run).rate_key
  local rate = rates.load(key)
  if rate.by ~= run.id or rate.hold <= now then return false end
  rate.hold, rate.by = now, nil
  staging.after_commit('ZREM', P .. 'long_holds', key)
  save(key, rate)
  return true
end

return rates
