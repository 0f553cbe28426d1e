-- Reads the ids in an owner's history, and ranges of the indexes by time.
local records, history = require('core/records'), require('history/history')
local listing = {}

-- The ids from `first` to `last` of each set that has some, newest first. With `wanted`, only sets that can have runs
-- in that state.
function listing.of_owner(owner, first, last, wanted)
  local lists = {}
  for _, set in ipairs((not wanted or SHARED.ACTIVE[wanted]) and { 'active', 'waiting' } or NONE) do
    lists[#lists + 1] = call('ZREVRANGE', records.key(owner, set), first, last)
  end
  for _, ending in ipairs(SHARED.ENDINGS) do
    if ending == (wanted or ending) then lists[#lists + 1] = call('ZREVRANGE', history.key(owner, 'history', ending), first, last) end
  end
  if owner.schedule and (wanted or 'succeeded') == 'succeeded' then
    local entries, ids = require('history/unpacking').entries(owner.schedule), {}
    for place = first + 1, math.min(last + 1, #entries) do ids[#ids + 1] = entries[place][2] end
    lists[#lists + 1] = ids
  end
  return lists
end

-- In the order of a sorted set. Lua's own comparison goes by the server's locale.
function listing.is_before(text, other)
  for place = 1, #other do
    local one, two = string.byte(text, place) or -1, string.byte(other, place)
    if one ~= two then return one < two end
  end
  return false
end

-- How many entries are not before this time and member. Thousands of runs can end in one millisecond.
function listing.count_from(key, time, member)
  local low, high = call('ZCOUNT', key, time + 1, '+inf'), call('ZCOUNT', key, time, '+inf')
  while low < high do
    local middle = math.floor((low + high) / 2)
    if listing.is_before(call('ZREVRANGE', key, middle, middle)[1], member) then high = middle else low = middle + 1 end
  end
  return low
end

-- The latest `most` entries, each a time and a member, from the time `since` up to the entry `before`.
function listing.range(key, since, before, most)
  local beyond, entries = call('ZCOUNT', key, since, '+inf'), {}
  local first = before and beyond > 0 and listing.count_from(key, before[1], before[2]) or 0
  local found = first < beyond and call('ZREVRANGE', key, first, math.min(first + most, beyond) - 1, 'WITHSCORES') or NONE
  for index = 1, #found, 2 do entries[#entries + 1] = { tonumber(found[index + 1]), found[index] } end
  return entries
end

return listing
