-- Which schedules have been changed lately, other than by their own runs, so that a ticker reads only those for its copy.
-- The hash `changes` is a ring. Each entry is a line 'NUMBER TIME' and a line for each id. `meta` has the last one's first line.
local staging = require('core/staging')
local change_log, noted = {}, {}

local SIZE = 1000

local function number_in(head)
  return tonumber(string.match(head or '', '^%d+')) or 0
end

local function write()
  local number = number_in(staging.get('meta', 'changes')) + 1
  local head = string.format('%d %d', number, now)
  staging.set('changes', string.format('%d', number % SIZE), head .. '\n' .. table.concat(noted, '\n'))
  staging.set('meta', 'changes', head)
  noted = {}
end

function change_log.note(id)
  noted[#noted + 1] = id
  staging.before_commit(write)
end

-- A pause or a removal must not be undone by a loss, so tickers copy it at once, and not at their next sweep.
function change_log.hurry()
  require('queue/timers').wake_for(now)
end

local function entry(number)
  return string.match(call('HGET', P .. 'changes', number % SIZE) or '', '^([^\n]*)(.*)$')
end

-- Some of the ids that were noted after `head`, and the head to go on from. The third answer is true if the log no
-- longer has that place, so that anything may have changed.
function change_log.since(head)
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

return change_log
