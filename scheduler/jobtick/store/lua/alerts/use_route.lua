-- Keeps a route's progress through the announcements, and lets one watchdog at a time deliver on it.
-- Takes:   route (a digest of its URL), watchdog; `keep_for`, for how many ms to have it (0 gives it up);
--          progress, to store; `after`, to read the announcements that follow that position
-- Answers: `taken` if another watchdog has the route; else its progress and any announcements asked for
local key = P .. 'route:' .. request.route
local route = call('HMGET', key, 'watchdog', 'until', 'progress')
if route[1] and route[1] ~= request.watchdog and tonumber(route[2]) > now then return encode({ taken = true }) end

call('HSET', key, 'watchdog', request.watchdog, 'until', now + request.keep_for)
if request.progress then call('HSET', key, 'progress', request.progress) end
call('EXPIRE', key, 30 * 86400)

-- A task's incident is announced at its first failure. By now it may count many.
local function as_it_stands(state, text)
  local told = state == 'firing' and string.find(text, '"count":', 1, true) and parse(text)
  local open = told and call('HGET', P .. 'incidents', told.kind .. ':' .. told.schedule)
  return open and (parse(open) or told).id == told.id and open or text
end

local newest = call('XREVRANGE', P .. 'alerts', '+', '-', 'COUNT', 1)[1]
local reply = { progress = not request.progress and route[3], newest = newest and newest[1], announcements = {} }
if request.after then
  for index, entry in ipairs(call('XRANGE', P .. 'alerts', '(' .. request.after, '+', 'COUNT', 250)) do
    reply.announcements[index] = { position = entry[1], state = entry[2][2], at = tonumber(entry[2][4]),
      incident = as_it_stands(entry[2][2], entry[2][6]) }
  end
end
return encode(reply)
