-- Makes a request safe to send twice where the data alone cannot tell: its first answer is kept under the
-- client's token, for longer than a client goes on resending.
--@include records

local function once(act)
  local key = P .. 'once:' .. request.token
  local reply = call('GET', key)
  if not reply then
    reply = answer(act())
    call('SET', key, reply, 'EX', 60)
  end
  return reply
end
