-- Up to ten of a schedule's plain successes are one text in `packs`, under the digest that its runs' ids have. That
-- takes a seventh of the memory of a record for each. The text is the schedule's id and then a line for each, newest
-- first: SLOT REV WAITED TOOK EXCUSED PRINTED EXIT WORKER.
-- EXCUSED is the part of the wait that was no lateness, and EXIT is 0 for a command. Either may be empty.
-- What they printed is one text in `logs`, under the same digest and in the same order.
-- `packed` has the schedules that have a pack, by its latest success.
local staging, records, run_ids = require('core/staging'), require('core/records'), require('core/run_ids')
local packs = {}

local MOST_LINES = 10

-- A pack's lines, and the id of its schedule.
function packs.lines(digest)
  local lines = {}
  for line in string.gmatch(staging.get('packs', digest) or '', '[^\n]+') do lines[#lines + 1] = line end
  return lines, table.remove(lines, 1)
end

function packs.size(id)
  return #packs.lines(run_ids.digest(id))
end

-- A line's time of ending, its revision, and how many bytes it printed.
function packs.read(line)
  local slot, rev, waited, took, printed = string.match(line, '^(%d+) (%d+) (%-?%d+) (%-?%d+) %S* (%d+)')
  if not slot then return 0, nil, 0 end
  return slot + waited + took, tonumber(rev), tonumber(printed)
end

-- The line for a success, or nil if it has more to tell.
local function line_for(run, slot, output)
  local try = run.tries[1]
  if tonumber(slot) ~= run.slot or run.tries[2] or run.origin or run.released or run.reason or run.progress or run.result
    or run.steps or #output > SHARED.MOST_PACKED_OUTPUT or (try.exit_code or 0) ~= 0 or string.find(try.worker, '\n', 1, true) then
    return nil
  end
  local excused = try.started - run.slot - (run.lateness or 0)
  return string.format('%s %d %d %d %s %d %s %s', slot, run.rev, try.started - run.slot, try.finished - try.started,
    excused ~= 0 and string.format('%d', excused) or '', #output, try.exit_code and '0' or '', try.worker)
end

-- The count is for packed and recorded successes together. Answers how many lines stay.
local function lines_to_keep(owner, lines, count)
  local kept = #lines
  local key = owner.totals.succeeded > kept + 1 and require('history/history').key(owner, 'counted', 'succeeded')
  local recorded = key and call('ZCARD', key) or 0
  local excess = math.min(kept + recorded - count, 100)
  local oldest, place = excess > 0 and recorded > 0 and call('ZRANGE', key, 0, excess - 1, 'WITHSCORES') or NONE, 2
  for _ = 1, excess do
    local record_is_older = oldest[place] and (kept == 0 or tonumber(oldest[place]) < packs.read(lines[kept]))
    if record_is_older then place = place + 2 else kept = kept - 1 end
  end
  if place > 2 then require('history/counting').trim(owner, 'succeeded', count - kept) end
  return kept
end

-- Makes room for a success, and packs it if it can. Answers whether it did.
function packs.add(run, owner, count, age)
  local digest, slot = run_ids.split(run.id)
  digest = digest or run_ids.digest(run.schedule)
  local lines, had_output = packs.lines(digest), false
  local before = #lines
  for place = before, lines_to_keep(owner, lines, math.max(count - 1, 0)) + 1, -1 do
    local ended, rev, printed = packs.read(lines[place])
    local restored = age > 0 and ended + age > now and require('history/unpacking').restore(owner, digest, place)
    if restored then
      require('history/aging').add(restored, owner)
    elseif rev then
      require('schedules/definitions').release({ rev = rev }, owner)
      require('history/history').note_gone(owner, 'succeeded', ended)
    end
    lines[place], had_output = nil, had_output or printed > 0
  end

  local output = run.logged and staging.get('logs', run.id .. ':1') or ''
  local line = slot and count > 0 and #lines < MOST_LINES and line_for(run, slot, output)
  if not line and #lines == before then return false end
  if line then
    table.insert(lines, 1, line)
    if run.logged then staging.set('logs', run.id .. ':1', false) end
    run.packed = true
    records.delete_run(run)
    staging.write('ZADD', P .. 'packed', now, run.schedule)
  elseif not lines[1] then
    staging.write('ZREM', P .. 'packed', run.schedule)
  end
  local text = table.concat(lines, '\n')
  staging.set('packs', digest, text ~= '' and run.schedule .. '\n' .. text)
  if had_output or (line and output ~= '') then
    local size = 0
    for printed in string.gmatch('\n' .. text, '\n%d+ %d+ %S+ %S+ %S* (%d+)') do size = size + printed end
    staging.set('logs', digest, size > 0 and string.sub((line and output or '') .. (staging.get('logs', digest) or ''), 1, size))
  end
  return line
end

return packs
