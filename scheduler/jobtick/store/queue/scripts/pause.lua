-- Pauses or resumes a task or a queue. A second pause can extend the first, but never shorten it.
-- Takes:   kind, name, by; `resume`, or else any `ends` and a `diff` for the audit. Or, to go on after either: `from`
-- Answers: the `pause` that holds now, or that has been lifted; `full` if there is no room for another; `from`, while
--          more of a task's lines may have to be held back or opened
local pauses, limits, lines = require('queue/pauses'), require('queue/limits'), require('queue/lines')

local name = request.kind == 'task' and require('declarations/entries').own_name(request.name) or request.name

-- A worker would hold them back as it came to them, but until then they would count as waiting for one.
local function hold_lines(from)
  local room = 2 * SHARED.BATCH
  while from.queues[1] and room > 0 do
    local names = call('ZRANGE', P .. 'open:' .. from.queues[#from.queues], from.first, from.first + room - 1)
    for _, each in ipairs(names) do
      if not limits.hold_if_paused(lines.load(each)) then from.first = from.first + 1 end
    end
    if #names < room then from.queues[#from.queues], from.first = nil, 0 end
    room = room - #names - 1
  end
  return from.queues[1] and from
end

local function go_on(from)
  if request.kind == 'queue' then return nil end
  if pauses.of('task', name) then return hold_lines(from or { queues = call('ZRANGE', P .. 'busy_queues', 0, -1), first = 0 }) end
  limits.advance('task ' .. name)
  return call('EXISTS', limits.waiters_key('task ' .. name)) == 1 and lines.record('task ' .. name).size and { queues = {}, first = 0 } or nil
end

return require('core/transaction')(function()
  require('core/staging').go_on_when_full()
  if request.from then return { from = go_on(request.from) } end
  local old = pauses.of(request.kind, name) or pauses.of(request.kind, request.name)
  if request.resume then
    if old then pauses.lift(old) end
    return { pause = old, from = go_on() }
  end
  if not old and (tonumber(paused) or 0) >= SHARED.MOST_PAUSES then return { full = true } end
  local pause = { kind = request.kind, name = old and old.name or name, since = old and old.since or now, at = now,
    ends = request.ends, reason = request.by.reason or (old or NONE).reason }
  if old then pause.ends = old.ends and request.ends and math.max(old.ends, request.ends) end
  pauses.set(pause)
  require('monitoring/audit').add('paused', { task = name }, request.diff)
  return { pause = pause, from = go_on() }
end)
