-- Which schedules have been changed lately, other than by their own runs, so that a ticker reads only those for its copy.
-- The hash `changes` is a ring. Each entry is a line 'NUMBER TIME' and a line for each id. `meta` has the last one's first
-- line. losses/scripts/read_news.lua reads it.
local staging = require('core/staging')
local change_log, noted = { SIZE = 1000 }, {}

local function write()
  local number = (tonumber(string.match(staging.get('meta', 'changes') or '', '^%d+')) or 0) + 1
  local head = string.format('%d %d', number, now)
  staging.set('changes', string.format('%d', number % change_log.SIZE), head .. '\n' .. table.concat(noted, '\n'))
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

return change_log
