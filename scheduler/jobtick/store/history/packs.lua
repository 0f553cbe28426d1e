-- A schedule's latest successes are one text in `packs`, under the digest that its runs' ids have. That takes a
-- seventh of the memory of a record for each. The text is the schedule's id and then a line for each, newest first:
--   SLOT REV WAITED TOOK PRINTED EXIT WORKER    a slot's run with nothing else to tell. EXIT is 0 or -
--   =RUN                                        any other, which has its record in `runs`
-- What runs of the first kind printed is one text in `logs`, under the same digest and in the same order.
--@include staging
--@include run_ids

local PACKED = '^(%d+) (%d+) (%-?%d+) (%-?%d+) (%d+) ([0-]) (.*)$'

-- The line for a success, or nil if it needs a record.
local function packed_line(run, slot, output)
  local try = run.tries[1]
  if tonumber(slot) ~= run.slot or run.tries[2] or run.origin or run.released or run.reason or run.progress or run.result
    or #output > SHARED.MOST_PACKED_OUTPUT or (try.exit_code or 0) ~= 0 or string.find(try.worker, '\n', 1, true) then
    return nil
  end
  return string.format('%s %d %d %d %d %s %s', slot, run.rev, try.started - run.slot, try.finished - try.started,
    #output, try.exit_code and '0' or '-', try.worker)
end

-- A pack's lines, and the id of its schedule.
local function lines_of(digest)
  local lines = {}
  for line in string.gmatch(read_field('packs', digest) or '', '[^\n]+') do lines[#lines + 1] = line end
  return lines, table.remove(lines, 1)
end

local function printed_by(line)
  return tonumber(string.match(line, '^%d+ %d+ %S+ %S+ (%d+)')) or 0
end

local function id_in(line, schedule)
  return string.match(line, '^=(.*)') or run_id(schedule, string.match(line, '^%d*'))
end

-- The record that a line of the first kind stands for.
local function unpacked(line, schedule)
  local slot, rev, waited, took, printed, exit, worker = string.match(line, PACKED)
  return slot and { id = run_id(schedule, slot), schedule = schedule, slot = tonumber(slot), rev = tonumber(rev),
    state = STATE.succeeded, logged = printed ~= '0' or nil,
    tries = { { worker = worker, started = slot + waited, finished = slot + waited + took, exit_code = tonumber(exit) } } }
end

-- Answers the run, and where its output starts and ends.
local function find_packed(id)
  local digest, slot = split_run_id(id)
  if not digest then return nil end
  local lines, schedule = lines_of(digest)
  local before = 0
  for _, line in ipairs(lines) do
    local run = string.sub(line, 1, #slot + 1) == slot .. ' ' and unpacked(line, schedule)
    if run and run.id == id then return run, before + 1, before + printed_by(line) end
    before = before + printed_by(line)
  end
end

local function packed_output(id)
  local run, first, last = find_packed(id)
  return run and run.logged and string.sub(read_field('logs', digest_of(run.schedule)) or '', first, last)
end

local function packed_ids(schedule)
  local ids = lines_of(digest_of(schedule))
  for index, line in ipairs(ids) do ids[index] = id_in(line, schedule) end
  return ids
end

local function cut_output(digest, new, kept, cut)
  local text, size = new .. (read_field('logs', digest) or ''), 0
  for printed in string.gmatch(kept, '\n%d+ %d+ %S+ %S+ (%d+)') do size = size + printed end
  stage('logs', digest, size > 0 and string.sub(text, 1, size))
  for index = #cut, 1, -1 do
    local entry = cut[index]
    entry.output, size = entry.printed > 0 and string.sub(text, size + 1, size + entry.printed), size + entry.printed
  end
end

-- Puts a line, if there is one, at the head of a pack, and cuts the pack to `most` lines.
-- Answers how many it has, and those that were cut off, oldest first, each with its output.
local function add_to_pack(digest, schedule, line, output, most)
  local text = read_field('packs', digest) or ''
  text = (line and '\n' .. line or '') .. (string.match(text, '\n.*') or '')
  local count, at = 0, text ~= '' and 1
  while at and count < most do count, at = count + 1, string.find(text, '\n', at + 1, true) end
  local kept, rest = at and string.sub(text, 1, at - 1) or text, at and string.sub(text, at) or ''
  stage('packs', digest, count > 0 and schedule .. kept)

  local cut, printed = {}, output ~= ''
  for each in string.gmatch(rest, '[^\n]+') do
    table.insert(cut, 1, { line = each, printed = printed_by(each) })
    printed = printed or cut[1].printed > 0
  end
  if printed then cut_output(digest, output, kept, cut) end
  return count, cut
end
