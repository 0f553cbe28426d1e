-- Counters for metrics. A script sums its additions, and makes them after its commit.
-- A single attempt adds to five counters, which would be a sixth of its commands. So a script may leave its sums as
-- one entry in the list `unsummed`, 'FIELD AMOUNT FIELD AMOUNT ...', and a hundred entries are added up together.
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

local function add_up_stats()
  local sums = sum_entries(call('LPOP', P .. 'unsummed', 1000) or {}, {})
  for field, amount in pairs(sums) do call('HINCRBY', P .. 'stats', field, amount) end
end

local function write_stats()
  local entry = ''
  for field, amount in pairs(counts) do
    if stats_can_wait then
      entry = entry .. field .. (amount == 1 and ' 1 ' or ' ' .. amount .. ' ') -- numbers are slow to print
    else
      call('HINCRBY', P .. 'stats', field, amount)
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
