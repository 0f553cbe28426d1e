-- Reads a batch of due schedules for a ticker.
-- In a burst, tickers that read the same batch only repeat each other's work, so the one that reads a full
-- batch has the next 300 ms to itself. That saves work and nothing more: apply_plans.lua decides what is enqueued.
-- Takes:   ticker (its name), most
-- Answers: schedules (id, rev, created, next, due, and timing, which is '' if the definition is damaged);
--          `slot_at` and `timer_at`, when to look again
--@include records

local function earliest(key)
  return tonumber(call('ZRANGE', P .. key, 0, 0, 'WITHSCORES')[2])
end

local reply = { schedules = {}, slot_at = earliest('due'), timer_at = earliest('timers') }
local forget_at = earliest('forget')
if forget_at then reply.timer_at = math.min(forget_at, reply.timer_at or forget_at) end
if not reply.slot_at or reply.slot_at > now then return answer(reply) end

local turn = call('HMGET', P .. 'meta', 'turn', 'turn_until')
local turn_until = tonumber(turn[2]) or 0
if turn[1] ~= request.ticker and turn_until > now and turn_until <= now + 300 then
  reply.slot_at = turn_until
  return answer(reply)
end

local ids = call('ZRANGEBYSCORE', P .. 'due', '-inf', now, 'LIMIT', 0, request.most)
if #ids == request.most then call('HSET', P .. 'meta', 'turn', request.ticker, 'turn_until', now + 300) end

local texts, bytes = call('HMGET', P .. 'states', unpack(ids)), 0
for index, id in ipairs(ids) do
  local state, definition = parse_state(texts[index]) or NO_POLICY, call('HGET', P .. 'definitions', id) or ''
  local break_at = string.find(definition, '\n', 1, true)
  local timing = break_at and parse(string.sub(definition, break_at)) and string.sub(definition, 1, break_at - 1)
  reply.schedules[index] = { id = id, rev = state.rev or 0, created = state.created or 0, next = state.next,
    due = state.due, timing = timing or '' }
  bytes = bytes + #definition
  if bytes > 4000000 then break end
end
return answer(reply)
