-- Counters for metrics. A script sums its additions, and makes them after its commit.
-- Endings are counted as 'runs:STATE:HOUR', in hours since the epoch. Their totals are the sums over all hours.
local stats, counts = {}, nil

local function write()
  local sums = counts
  counts = nil
  for field, amount in pairs(sums) do
    local is_new = call('HINCRBY', P .. 'stats', field, amount == 1 and '1' or amount) == amount
    if is_new and string.sub(field, 1, 5) == 'runs:' then require('monitoring/hours').fold_old() end
  end
end

function stats.add(field, amount)
  if not counts then
    counts = {}
    require('core/staging').after_commit(write)
  end
  counts[field] = (counts[field] or 0) + amount
end

function stats.observe(histogram, value)
  local bounds, names, place = SHARED.BUCKETS, SHARED.BUCKET_NAMES, 1
  while bounds[place] and value > bounds[place] do place = place + 1 end
  stats.add(histogram .. ':' .. (names[place] or 'inf'), 1)
  if value > 0 then stats.add(histogram .. ':sum', value) end
end

return stats
