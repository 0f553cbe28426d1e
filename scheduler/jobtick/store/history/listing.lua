-- Reads the ids in a history.
--@include records
--@include packs
--@include shelves

-- The entries from `first` to `last` of each place that has some, newest first. With `wanted`, only places that can
-- have runs in that state. With `ended_by`, shelves start at that time, and a second answer counts the runs passed over.
local function id_lists(id, first, last, wanted, ended_by)
  local lists, passed = {}, 0
  if not wanted or ACTIVE[wanted] then
    for _, set in ipairs({ 'active', 'waiting' }) do lists[#lists + 1] = call('ZREVRANGE', P .. set .. ':' .. id, first, last) end
  end
  if (wanted or STATE.succeeded) == STATE.succeeded and first < SHARED.MOST_PACKED then
    local ids = packed_ids(id)
    lists[#lists + 1] = { unpack(ids, first + 1, math.min(last + 1, #ids)) }
  end
  for _, ending in ipairs(SHARED.ENDINGS) do
    if ending == (wanted or ending) then lists[#lists + 1] = call('LRANGE', P .. ending .. ':' .. id, first, last) end
  end
  for shelf in pairs((load_state(id) or NO_POLICY).shelves or NO_POLICY) do
    if not wanted or string.match(shelf, '^%a+') == wanted then
      local later = ended_by and call('ZCOUNT', shelf_key(id, shelf), ended_by + 1, '+inf') or 0
      lists[#lists + 1], passed = call('ZREVRANGE', shelf_key(id, shelf), later + first, later + last), passed + later
    end
  end
  return lists, passed
end
