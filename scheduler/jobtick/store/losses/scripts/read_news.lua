-- Tells a ticker what to read again for its copy.
-- Takes:   mark; `head`, its place in the log of changes; `roster`, as it last had that; `activity`, to have that too
-- Answers: `lost` if the mark does not hold. Or the `ids` that have changed, the new `head`, and `behind` if the log no
--          longer has the old one; `total`, of schedules; `activity`, which changes when a run starts or ends. If the
--          `roster` is another: `processes` (the mark's name, and its time unless it is alive) and `groups`, which
--          also has the pauses of tasks and queues
if not require('losses/marks').holds(request.mark) then return answer({ lost = true }) end

local function number_in(head)
  return tonumber(string.match(head or '', '^%d+')) or 0
end

local function entry(number)
  return string.match(call('HGET', P .. 'changes', number % require('schedules/change_log').SIZE) or '', '^([^\n]*)(.*)$')
end

-- Some of the ids that were noted after `head`, and the head to go on from. The third answer is true if the log no
-- longer has that place, so that anything may have changed.
local function changes_since(head)
  local last, number, ids = call('HGET', P .. 'meta', 'changes') or '', number_in(head), {}
  if head == last then return ids, last end
  if number == 0 or entry(number) ~= head then return ids, last, true end
  while head ~= last and #ids < 1000 do
    local lines
    number = number + 1
    head, lines = entry(number)
    if number_in(head) ~= number then return {}, last, true end
    for id in string.gmatch(lines, '[^\n]+') do ids[#ids + 1] = id end
  end
  return ids, head
end

local reply = { total = call('ZCARD', P .. 'due'), roster = call('HGET', P .. 'meta', 'roster') or '' }
reply.ids, reply.head, reply.behind = changes_since(request.head)
if request.activity then reply.activity = redis.sha1hex(table.concat(call('HGETALL', P .. 'stats'), ' ')) end

if reply.roster ~= request.roster then
  local found = call('ZREVRANGE', P .. 'marks', 0, 4999, 'WITHSCORES')
  reply.processes = {}
  for index = 1, #found, 2 do
    local alive = call('ZSCORE', P .. 'alive', string.match(found[index], '%S+$'))
    reply.processes[found[index]] = not alive and tonumber(found[index + 1])
  end
  reply.groups = { generations = call('HGETALL', P .. 'generations'), projects = call('HGETALL', P .. 'projects'),
    pauses = call('HGETALL', P .. 'pauses') }
end
return answer(reply)
