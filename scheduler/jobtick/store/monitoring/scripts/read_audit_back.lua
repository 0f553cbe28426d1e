-- As read_audit.lua, but newest first, and it passes quickly over the parts that are not wanted.
-- Takes:   log; `from`, the number of the newest part wanted, by default the last; most, of the parts to answer with;
--          id, to have only the parts that name it; an `action`; part of an `actor`, in any case; `counted`, a call whose parts are not wanted
-- Answers: parts, as read_audit.lua has them but with their `number`; `next`, which is 0 at the end; the header of the `oldest`
--          part, if older ones have been dropped
local audit = require('monitoring/audit')

local first, last = string.match(call('HGET', P .. 'audit', request.log) or '1 0', '^(%d+) (%d+)')
first, last = tonumber(first) or 1, tonumber(last) or 0
local parts, number, work = {}, math.min(request.from or last, last), 0

local function text_at(place)
  return call('HGET', P .. 'audit', string.format('%s:%d', request.log, place)) or ''
end

local function names_it(text)
  local start, at = '\n' .. request.id, 0
  repeat
    at = select(2, string.find(text, start, at + 1, true))
  until not at or at == #text or string.find(text, '^[\t\n]', at + 1)
  return at
end

local function is_wanted(text)
  local header = (request.action or request.actor) and parse(string.match(text, '^[^\n]*'))
  if request.action and (header or NONE).action ~= request.action then return false end
  if request.actor and not string.find(string.lower((header or NONE).actor or ''), string.lower(request.actor), 1, true) then
    return false
  end
  if request.id then return names_it(text) end
  return not (request.counted and string.find(string.match(text, '^[^\n]*'), '"call":"' .. request.counted .. '"', 1, true))
end

while number >= first and work < 1500000 and #parts < request.most do
  local text = text_at(number)
  work = work + 1000 + #text
  if is_wanted(text) then
    parts[#parts + 1] = audit.read_part(text, request.id)
    parts[#parts].number, work = number, work + 6 * #text
  end
  number = number - 1
end
return answer({ parts = parts, next = number >= first and number or 0, oldest = first > 1 and string.match(text_at(first), '^[^\n]*') or nil })
