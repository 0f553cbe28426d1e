-- Reads what a parent has at some of its places, for as long as the answer stays small.
-- Takes:   run; first and last, the places; `results`, to read those too, with holder, lane and attempt
-- Answers: `entries`, 'STANDING ID' or false for each place that it has read. With `results`: those, or false; `calls`,
--          the order of each that is undone, by its place; and any `order` of a gather that starts at `first`.
--          Or `lost`, if the attempt is no longer the holder's: its run may have ended, and its results be gone
local children = require('steps/children')

local fields, id = {}, request.run
for place = request.first, request.last do fields[#fields + 1] = children.field(place) end
if not request.results then return encode({ entries = call('HMGET', P .. 'children:' .. id, unpack(fields)) }) end

if not require('runs/leases').attempt_in(request) then return encode({ lost = true }) end

local reply, bytes = { entries = {}, results = {}, calls = {} }, 0
reply.order = call('HGET', P .. 'gathered:' .. id, 'order ' .. fields[1]) or nil
for from = 1, #fields, 50 do
  local some = { unpack(fields, from, math.min(from + 49, #fields)) }
  local results = call('HMGET', P .. 'gathered:' .. id, unpack(some))
  for index, entry in ipairs(call('HMGET', P .. 'children:' .. id, unpack(some))) do
    reply.entries[from + index - 1], reply.results[from + index - 1] = entry, results[index]
    bytes = bytes + #(results[index] or '')
    if entry and children.UNDONE[string.match(entry, '^%a+')] then
      local text = call('HGET', P .. 'calls:' .. id, some[index]) or ''
      reply.calls[some[index]], bytes = string.match(text, '^[^\n]*'), bytes + #text
    end
  end
  if bytes > SHARED.BATCH_BYTES then break end
end
return encode(reply)
