-- Turns the lines of packs back into runs.
local staging, run_ids, packs = require('core/staging'), require('core/run_ids'), require('history/packs')
local unpacking = {}

local LINE = '^(%d+) (%d+) (%-?%d+) (%-?%d+) (%-?%d*) (%d+) ([0-]?) (.*)$'

local function run_in(line, schedule)
  local slot, rev, waited, took, excused, printed, exit, worker = string.match(line, LINE)
  if not slot then return nil end
  local try = { worker = worker, started = slot + waited, finished = slot + waited + took, exit_code = tonumber(exit) }
  return { id = run_ids.make(schedule, slot), schedule = schedule, slot = tonumber(slot), rev = tonumber(rev), tries = { try },
    state = 'succeeded', ended = try.finished, lateness = waited - (tonumber(excused) or 0), logged = printed ~= '0' or nil }
end

local function output_at(digest, lines, place)
  local before = 0
  for index = 1, place - 1 do before = before + select(3, packs.read(lines[index])) end
  return string.sub(staging.get('logs', digest) or '', before + 1, before + select(3, packs.read(lines[place])))
end

-- Answers the run, and its output if that is asked for.
function unpacking.find(id, with_output)
  local digest, slot = run_ids.split(id)
  if not digest then return nil end
  local lines, schedule = packs.lines(digest)
  for place, line in ipairs(lines) do
    local run = string.sub(line, 1, #slot + 1) == slot .. ' ' and run_in(line, schedule)
    if run and run.id == id then return run, with_output and run.logged and output_at(digest, lines, place) end
  end
end

-- When each of a schedule's packed runs ended and its id, newest first.
function unpacking.entries(id)
  local entries, stem = {}, run_ids.make(id, '')
  for _, line in ipairs((packs.lines(run_ids.digest(id)))) do
    local slot = string.match(line, '^(%d+) ')
    if slot then entries[#entries + 1] = { packs.read(line), stem .. slot } end
  end
  return entries
end

-- Gives a packed run a record in the history. The caller takes its line out of the pack.
function unpacking.restore(owner, digest, place)
  local lines = packs.lines(digest)
  local run = run_in(lines[place], owner.schedule)
  if not run then return nil end
  if run.logged then staging.set('logs', run.id .. ':1', output_at(digest, lines, place)) end
  require('history/history').index(run)
  return run
end

function unpacking.restore_all(owner)
  local digest = run_ids.digest(owner.schedule)
  for place = 1, #packs.lines(digest) do
    local run = unpacking.restore(owner, digest, place)
    if run then call('ZADD', require('history/history').key(run, 'counted', 'succeeded'), run.ended, run.id) end
  end
  staging.set('packs', digest, false)
  staging.set('logs', digest, false)
  staging.after_commit('ZREM', P .. 'packed', owner.schedule)
end

return unpacking
