-- A rate key has the times of its latest starts, newest first, so its limit holds exactly in every span.
-- A start is reserved for a run when that is sent to its RQ queue, and counted when its attempt begins.
local staging = require('core/staging')
local rates, loaded = {}, {}

function rates.reserved_key(key)
  return P .. 'promised:' .. key
end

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
  staging.set('rates', key, false)
  loaded[key] = nil
end

-- When the run may start, if so many others start first. Nil if that depends on when they do.
function rates.opens_at(run, others)
  local rules = policy(run)
  if others >= rules.rate then return nil end
  local start = tonumber(call('LINDEX', P .. 'starts:' .. rules.rate_key, rules.rate - 1 - others))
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

function rates.hold_back(key, time)
  local rate = rates.load(key)
  rate.hold = math.max(rate.hold, time)
  save(key, rate)
end

return rates
