-- Keeps what a route has been told, and lets one watchdog at a time deliver on it.
-- Takes:   route (a digest of its URL), watchdog; `keep_for`, for how many ms to have it (0 gives it up);
--          to store: `set` (fields and texts) and `delete` (fields) for its account, its `progress`, and its `edition`;
--          `cursor`, to read a part of its account
-- Answers: `taken` if another watchdog has the route; else its edition, and with `cursor` its progress and that part
local commands = require('core/commands')

local key, account = P .. 'route:' .. request.route, P .. 'told:' .. request.route
local route = call('HMGET', key, 'watchdog', 'until', 'edition')
if route[1] and route[1] ~= request.watchdog and tonumber(route[2]) > now then return encode({ taken = true }) end

call('HSET', key, 'watchdog', request.watchdog, 'until', now + request.keep_for, 'edition', request.edition or route[3] or '')
commands.in_batches('HSET', account, request.set or {})
commands.in_batches('HDEL', account, request.delete or {})
if request.progress then call('HSET', key, 'progress', request.progress) end
call('ZADD', P .. 'expiring', now + SHARED.ROUTE_KEPT_FOR, 'route ' .. request.route)

local reply = { edition = request.edition or route[3] or '' }
if request.cursor then
  reply.cursor, reply.fields = unpack(call('HSCAN', account, request.cursor, 'COUNT', 2000))
  reply.progress = reply.cursor == '0' and call('HGET', key, 'progress')
end
return answer(reply)
