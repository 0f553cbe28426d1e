-- Counters for metrics. A script sums its additions, and makes them after its commit.
-- A single attempt adds to five counters, which would be a sixth of its commands. So a script may leave its sums as
-- one entry in the list `unsummed`, 'FIELD AMOUNT FIELD AMOUNT ...', and a hundred entries are added up together.
-- Endings are counted as 'runs:STATE:HOUR', in hours since the epoch. Their totals are the sums over all hours.
local counts = {}
local stats_can_wait = false

local function add_to_stats(field, amount)
  counts[field] = (counts[field] or 0) + amount
end

local function sum_entries(entries, sums)
  for _, entry in ipairs(entries) do
    for field, amount in string.gmatch(entry, '(%S+) (%S+)') do sums[field] = (sums[field] or 0) + amount end
  end
  return sums
end

-- Moves the counts of all but the latest hours to hour 0.
local function fold_old_hours()
  local stored, hours, known = call('HGETALL', P .. 'stats'), {}, { ['0'] = true }
  for index = 1, #stored, 2 do
    local hour = string.match(stored[index], '^runs:%a+:(%d+)$') or '0'
    if not known[hour] then known[hour], hours[#hours + 1] = true, tonumber(hour) end
  end
  table.sort(hours)
  for index = 1, #stored, 2 do
    local stem, hour = string.match(stored[index], '^(runs:%a+:)([1-9]%d*)$')
    if stem and tonumber(hour) <= (hours[#hours - SHARED.COUNTED_HOURS] or 0) then
      call('HDEL', P .. 'stats', stored[index])
      call('HINCRBY', P .. 'stats', stem .. '0', stored[index + 1])
    end
  end
end

local function increase(field, amount)
  local is_new = call('HINCRBY', P .. 'stats', field, amount) == amount
  if is_new and string.sub(field, 1, 5) == 'runs:' then fold_old_hours() end
end

local function add_up_stats()
  local sums = sum_entries(call('LPOP', P .. 'unsummed', 1000) or {}, {})
  for field, amount in pairs(sums) do increase(field, amount) end
end

local function write_stats()
  local entry = ''
  for field, amount in pairs(counts) do
    if stats_can_wait then
      entry = entry .. field .. (amount == 1 and ' 1 ' or ' ' .. amount .. ' ') -- numbers are slow to print
    else
      increase(field, amount)
    end
  end
  if entry ~= '' and call('RPUSH', P .. 'unsummed', entry) >= 100 then add_up_stats() end
end

-- Every counter, with what has yet to be added up.
local function read_stats()
  local stored, sums = call('HGETALL', P .. 'stats'), {}
  for index = 1, #stored, 2 do sums[stored[index]] = tonumber(stored[index + 1]) end
  return sum_entries(call('LRANGE', P .. 'unsummed', 0, 999), sums)
end
