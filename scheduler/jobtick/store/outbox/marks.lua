-- `delivered` has the token of each row of an outbox that Redis has had, so that a second delivery changes nothing.
-- A mark must outlast its row, and any sender that read the row before it was deleted. So it stays for a year, or until
-- a little after its sender has said that the row is gone; and a request is refused once its rows were read too long ago.
local staging = require('core/staging')
local marks = {}

function marks.has(token)
  return staging.get('delivered', token) ~= false
end

-- Answers false if it was there already.
function marks.add(token)
  if marks.has(token) then return false end
  staging.set('delivered', token, '')
  staging.write('ZADD', P .. 'expiring', now + 365 * SHARED.DAY, 'delivered ' .. token)
  return true
end

function marks.let_go(token)
  call('ZADD', P .. 'expiring', 'XX', now + request.kept_for, 'delivered ' .. token)
end

-- The answer for a request that must not take effect, if this is one. `rows` has `by`, its last time, and any `tokens`.
function marks.objection(rows)
  if now > rows.by then return answer({ outbox = 'late' }) end
  for _, token in ipairs(rows.tokens or NONE) do
    if marks.has(token) then return answer({ outbox = 'delivered' }) end
  end
end

return marks
