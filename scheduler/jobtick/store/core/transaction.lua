-- The frame of every script that changes records. It deals with the two things that Redis leaves to us.
--
-- A script that fails keeps the writes that it has made. So records are written last, together. Before that a
-- script touches only indexes (sets, lists and tickets), which upkeep/repair.lua can rebuild from the records.
-- If it fails, it names the records that it was working on as suspects.
--
-- A client whose reply is lost sends its request again. So each connection numbers its requests, and the answer
-- to its latest change is kept as a receipt: 'NUMBER TIME ANSWER'.
local staging, records = require('core/staging'), require('core/records')
local committing, gathered, redis_call = false, staging.gathered, call

-- From here on, every module's commands come after the writes that `staging.write` has gathered for their key.
call = function(command, key, ...)
  if gathered[key] then staging.send(key) end
  staging.calls = staging.calls + 1
  return redis_call(command, key, ...)
end

-- Deletions come last, so that a record is never lost before the one that takes its place is stored.
local function write_records()
  local deletions = {}
  for hash, fields in pairs(staging.changes) do
    local words, size, gone = { 'HSET', P .. hash, false, false }, 2, nil
    for field, text in pairs(fields) do
      if text then
        words[size + 1], words[size + 2], size = field, text, size + 2
        if size > 2000 then redis_call(unpack(words, 1, size)); size = 2 end
      else
        if not gone or gone[2000] then gone = { 'HDEL', words[2] }; deletions[#deletions + 1] = gone end
        gone[#gone + 1] = field
      end
    end
    if size > 2 then redis_call(unpack(words, 1, size)) end
  end
  for _, words in ipairs(deletions) do redis_call(unpack(words)) end
end

local function commit(reply, repeatable)
  for _, step in ipairs(staging.before) do
    staging.before[step] = nil
    step()
  end
  staging.send_all()
  records.stage()
  local text = answer(reply)
  if not repeatable and (next(staging.changes) or staging.after[1] or staging.undo[1]) then
    if not receipt then require('core/receipts').drop_old() end
    staging.set('meta', ARGV[4], string.format('%s %d ', ARGV[5], now) .. text)
  end
  committing = true
  write_records()
  return text
end

-- One step that fails does not keep the others from being taken. Answers its fault.
local function finish()
  local fault
  for _, step in ipairs(staging.after) do
    local ok, result
    if type(step[1]) == 'function' then ok, result = pcall(unpack(step)) else ok, result = pcall(call, unpack(step)) end
    if not ok then fault = result end
  end
  return fault
end

-- Runs before the stack unwinds. Redis has no debug library, but `error` can tell the line of any level.
local function locate(fault)
  local text = require('core/commands').error_text(fault)
  for level = 3, 7 do
    local _, place = pcall(error, '', level)
    if place ~= '' then text = text .. ' < ' .. string.gsub(place, ': $', '') end
  end
  return text
end

-- `change` answers the reply, and true if it needs no receipt because it would give the same one again.
return function(change)
  if receipt then
    local number, start = string.match(receipt, '^(%d+) %d+ ()')
    if number == ARGV[5] then return string.sub(receipt, start) end
    -- The first sending of an older request has arrived late. Nobody waits for this answer.
    if tonumber(number) > tonumber(ARGV[5]) then return '{}' end
  end
  local objection = request.rows and require('outbox/marks').objection(request.rows)
  if objection then return objection end
  local ok, text = xpcall(function() return commit(change()) end, locate)
  -- Some records may be written already, so the rest must follow.
  local committed = ok or (committing and pcall(write_records))
  local fault = committed and finish()
  if ok and not fault then return text end
  return require('core/suspects').fail(ok and fault or text, committed)
end
