-- One page of schedule ids, at a cost that does not grow with their number.
-- Takes:   view ('all', 'active', 'paused' and 'finished' come by next slot, 'failing' newest first), offset, count;
--          `tag`, to leave out of the page those that lack it
-- Answers: ids, and the view's total
local view, offset = request.view, request.offset

local function tagged(ids)
  if not request.tag then return ids end
  local kept = {}
  for _, id in ipairs(ids) do
    if call('SISMEMBER', P .. 'tag:' .. request.tag, id) == 1 then kept[#kept + 1] = id end
  end
  return kept
end

if view == 'failing' then
  local names = call('ZREVRANGE', P .. 'failing', offset, offset + request.count - 1)
  for index, label in ipairs(names) do names[index] = string.match(label, ':(.*)') end
  return encode({ total = call('ZCARD', P .. 'failing'), ids = tagged(names) })
end

local all = call('ZCARD', P .. 'due')
local active, unfinished = call('ZCOUNT', P .. 'due', '-inf', '(' .. SHARED.PAUSED), call('ZCOUNT', P .. 'due', '-inf', SHARED.PAUSED)
local first, beyond = unpack(({ all = { 0, all }, active = { 0, active }, paused = { active, unfinished }, finished = { unfinished, all } })[view])
local from, to = first + offset, math.min(first + offset + request.count, beyond) - 1
return encode({ total = beyond - first, ids = from <= to and tagged(call('ZRANGE', P .. 'due', from, to)) or {} })
