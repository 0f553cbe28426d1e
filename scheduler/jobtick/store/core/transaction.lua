-- The frame of every script that changes records. It deals with the two things that Redis leaves to us.
--
-- A script that fails keeps the writes that it has made. So records are written last, together. Before that a
-- script touches only indexes (sets, lists and RQ's jobs), which recovery/repair.lua can rebuild from the
-- records. If it fails, it names the records that it was working on as suspects.
--
-- A client whose reply is lost sends its request again. So each connection numbers its requests, and the answer
-- to its latest change is kept as a receipt: 'NUMBER TIME ANSWER'.
--@include gathering
--@include staging
--@include records
--@include stats

local committing = false

local function drop_old_receipts()
  local found = call('HSCAN', P .. 'meta', read_field('meta', 'receipts_at') or 0, 'MATCH', 'receipt:*', 'COUNT', 100)
  for index = 1, #found[2], 2 do
    local time = tonumber(string.match(found[2][index + 1], '^%d+ (%d+)')) or 0
    if math.abs(now - time) > 60000 then stage('meta', found[2][index], false) end
  end
  stage('meta', 'receipts_at', found[1])
end

-- Announcements that the stream refuses wait in a list, in order, so that the run behind them can still end.
local function send_announcements()
  local waiting = P .. 'unannounced'
  local function send(entry)
    return pcall(call, 'XADD', P .. 'alerts', 'MAXLEN', '~', SHARED.MOST_ANNOUNCEMENTS, '*',
      'state', entry.state, 'at', entry.at, 'incident', entry.incident)
  end
  local known, blocked = pcall(call, 'LRANGE', waiting, 0, 99)
  local clear = known and #blocked < 100
  for _, text in ipairs(known and blocked or {}) do
    if not send(decode(text)) then clear = false; break end
    call('LPOP', waiting)
  end
  for _, entry in ipairs(announcements) do
    clear = clear and send(entry)
    if not clear and call('RPUSH', waiting, encode(entry)) > SHARED.MOST_ANNOUNCEMENTS then
      call('LPOP', waiting)
      add_to_stats('dropped:announcements', 1)
    end
  end
end

local function text_of(fault)
  return type(fault) == 'table' and fault.err or tostring(fault)
end

local function failure_of(step, fault)
  return text_of(fault) .. ' (' .. step .. ')'
end

-- One step that fails does not keep the others from being taken.
local function finish()
  local failure
  if next(announcements) then
    local ok, fault = pcall(send_announcements)
    if not ok then failure = failure_of('announcing', fault) end
  end
  local counted, fault = pcall(write_stats)
  if not counted then failure = failure_of('counting', fault) end
  for _, command in ipairs(afterwards) do
    local ok, fault = pcall(call, unpack(command))
    if not ok then failure = failure_of(command[1], fault) end
  end
  -- A user who may not publish loses only promptness.
  if wake then pcall(call, 'PUBLISH', P .. 'wake', '') end
  return failure
end

local function commit(reply)
  if before_commit then before_commit() end
  if last_steps then
    for step in pairs(last_steps) do step() end
  end
  if gathered then send_all_gathered() end
  stage_records()
  local text = answer(reply)
  if needs_receipt or (needs_receipt == nil and next(staged)) then
    if not receipt then drop_old_receipts() end
    stage('meta', ARGV[4], ARGV[5] .. ' ' .. now .. ' ' .. text)
  end
  committing = true
  write_staged()
  return text
end

-- Runs before the stack unwinds. Redis has no debug library, but `error` can tell the line of any level.
local function locate(fault)
  local text = text_of(fault)
  for level = 3, 6 do
    if string.find(text, 'user_script:') then break end
    local _, place = pcall(error, '', level)
    if place ~= '' then text = text .. ' at ' .. string.gsub(place, ': $', '') end
  end
  return text
end

-- A run that never reached the records can be taken out of the indexes only with the help of its outline.
local function name_suspects()
  local fields = {}
  for id, run in pairs(runs) do
    local outline = run and { id = id, schedule = run.schedule, pushes = run.pushes, shelf = run.shelf,
      policy = { queue = policy(run).queue, lock = policy(run).lock, rate_key = policy(run).rate_key } }
    fields[#fields + 1], fields[#fields + 2] = 'run:' .. id, outline and encode(outline) or ''
  end
  for id in pairs(states) do fields[#fields + 1], fields[#fields + 2] = 'schedule:' .. id, '' end
  write_in_batches('HSET', P .. 'suspects', fields)
end

local function fail(text, committed)
  if gathered then send_all_gathered(true) end
  for index = committed and 0 or #undo, 1, -1 do pcall(call, unpack(undo[index])) end
  pcall(name_suspects)
  return redis.error_reply(string.find(text, '^%u+ ') and text or 'ERR ' .. text)
end

local function transact(change)
  if receipt then
    local number, start = string.match(receipt, '^(%d+) %d+ ()')
    if number == ARGV[5] then return string.sub(receipt, start) end
    -- The first sending of an older request has arrived late. Nobody waits for this answer.
    if tonumber(number) > tonumber(ARGV[5]) then return '{}' end
  end
  local ok, text = xpcall(function() return commit(change()) end, locate)
  -- Some records may be written already, so the rest must follow.
  local committed = ok or (committing and pcall(write_staged))
  local failure = committed and finish()
  if ok and not failure then return text end
  return fail(ok and failure or text, committed)
end
