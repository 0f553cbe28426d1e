-- Reads a batch of due schedules for a ticker: the oldest, and if more are due than fit, first some from each queue.
-- In a burst, tickers that read the same batch only repeat each other's work, so the one that reads a full
-- batch has the next 300 ms to itself. That saves work and nothing more: apply_plans.lua decides what is enqueued.
-- Takes:   ticker (its name), most; its `mark`, to be given nothing after a loss of data until that has been dealt with
-- Answers: ids; for each, its state as it is stored and its timing, which is '' if the definition is damaged;
--          `slot_at` and `timer_at`, when to look again; `among`, the count of all schedules, if any is due;
--          if none is, the latest of the `changes`, for the ticker's copy; the ids whose overrides have `expired`

local reply = { slot_at = tonumber(call('ZRANGE', P .. 'due', 0, 0, 'WITHSCORES')[2]), timer_at = require('queue/timers').first() }
local override_ends = tonumber(call('ZRANGE', P .. 'overrides', 0, 0, 'WITHSCORES')[2]) or math.huge
if override_ends > now and override_ends < (reply.slot_at or math.huge) then reply.slot_at = override_ends end
if (reply.slot_at or math.huge) > now and override_ends > now then
  reply.changes = call('HGET', P .. 'meta', 'changes') or nil
  return answer(reply)
end

if request.mark and (not require('losses/marks').holds(request.mark) or require('losses/loss').is_being_restored()) then
  reply.slot_at = now + 100
  return answer(reply)
end

if override_ends <= now then reply.expired = require('schedules/overrides').expired() end
if (reply.slot_at or math.huge) > now then return answer(reply) end

local turn = call('HMGET', P .. 'meta', 'turn', 'turn_until')
local turn_until = tonumber(turn[2]) or 0
if turn[1] ~= request.ticker and turn_until > now and turn_until <= now + 300 then
  reply.slot_at = turn_until
  return answer(reply)
end

local function due_in(key, most)
  return call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, most)
end

local function in_turn(oldest)
  local queues, ids, is_due, chosen = due_in(P .. 'due_queues', math.ceil(request.most / 2)), {}, {}, {}
  if not queues[1] then return oldest end
  for _, id in ipairs(oldest) do is_due[id] = true end
  for _, queue in ipairs(queues) do
    local found, count = due_in(P .. 'due:' .. queue, math.ceil(request.most / 10 / #queues)), #ids
    for _, id in ipairs(found) do
      if not chosen[id] and (is_due[id] or (tonumber(call('ZSCORE', P .. 'due', id)) or math.huge) <= now) then
        ids[#ids + 1], chosen[id] = id, true
      else
        call('ZREM', P .. 'due:' .. queue, id)
      end
    end
    if #ids - count < math.max(#found, 1) then require('schedules/due_queues').note_earliest(queue) end
  end
  for _, id in ipairs(oldest) do
    if not chosen[id] and #ids < request.most then ids[#ids + 1] = id end
  end
  return ids
end

local ids = due_in(P .. 'due', request.most)
if #ids == request.most then
  call('HSET', P .. 'meta', 'turn', request.ticker, 'turn_until', now + 300)
  ids = in_turn(ids)
end

-- A definition may be large, so they are read a few at a time.
local timings, bytes = {}, 0
while #timings < #ids and bytes < 3000000 do
  for _, definition in ipairs(call('HMGET', P .. 'definitions', unpack(ids, #timings + 1, math.min(#timings + 10, #ids)))) do
    local break_at = definition and string.find(definition, '\n', 1, true)
    timings[#timings + 1] = break_at and parse(string.sub(definition, break_at)) and string.sub(definition, 1, break_at - 1) or ''
    bytes = bytes + #(definition or '')
  end
end
reply.among = call('ZCARD', P .. 'due')
reply.ids, reply.timings, reply.states = ids, timings, call('HMGET', P .. 'states', unpack(ids, 1, #timings))
return answer(reply)
