-- Keeps the statistics' counts by the hour within their bound.
local hours = {}

-- Moves the counts of all but the latest hours to hour 0.
function hours.fold_old()
  local stored, counted, known = call('HGETALL', P .. 'stats'), {}, { ['0'] = true }
  for index = 1, #stored, 2 do
    local hour = string.match(stored[index], '^runs:%a+:(%d+)$') or '0'
    if not known[hour] then known[hour], counted[#counted + 1] = true, tonumber(hour) end
  end
  table.sort(counted)
  for index = 1, #stored, 2 do
    local stem, hour = string.match(stored[index], '^(runs:%a+:)([1-9]%d*)$')
    if stem and tonumber(hour) <= (counted[#counted - SHARED.COUNTED_HOURS] or 0) then
      call('HDEL', P .. 'stats', stored[index])
      call('HINCRBY', P .. 'stats', stem .. '0', stored[index + 1])
    end
  end
end

return hours
